"""Which new rows are forecasts, and the time that each is for."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from backfold.data.preparing.prepare import Prepared
from backfold.data.timeline import Timeline
from backfold.io.columns import matches
from backfold.io.times import parse_times
from backfold.study.spans import Span
from backfold.study.spec import Data
from backfold.trading.next_steps import TradingHours


@dataclass(frozen=True, eq=False)
class ForecastTimes:
    last_trained: Any
    """The time of the latest training row."""
    horizon: Span | None
    """None where a column gives each label's end."""
    hours: TradingHours | None
    """For a horizon in steps, which may reach beyond a table."""

    @classmethod
    def of(cls, timeline: Timeline, horizon: Span | None) -> "ForecastTimes":
        """From the labelled rows."""
        hours = None
        if horizon and not horizon.is_duration and len(timeline.steps) > 1:
            horizon, hours = Span(horizon.count(len(timeline.steps))), TradingHours.of(timeline)
            # Less than a week does not show which days are closed.
            if len(hours.hours) < 7 and timeline.clock.years(np.ptp(timeline.steps)) < 7 / 365.25:
                hours = replace(hours, hours={})
        return cls(timeline.clock.times(timeline.time[-1:])[0], horizon, hours)

    def label_ends(self, rows: Prepared, data: Data) -> pd.Series:
        """For rows whose times are in the study's zone. Missing where `label_end` is not given."""
        if self.horizon is None:
            if len(names := matches(data.label_end or "", rows.frame.columns)) == 1:
                ends = rows.column(names[0])
                if ends.notna().any():
                    ends = parse_times(ends, data.read)
                    zoned = rows.clock.zone and isinstance(ends.dtype, pd.DatetimeTZDtype)
                    return ends.dt.tz_convert(rows.clock.zone) if zoned else ends
            return rows.times.mask(np.ones(len(rows.times), bool))
        timeline = Timeline.of(rows.times, rows.entity)
        if self.hours:
            later = self.hours.after(timeline, int(self.horizon.amount))
            timeline = replace(timeline, steps=np.r_[timeline.steps, later])
        return pd.Series(timeline.clock.times(timeline.with_horizon(self.horizon).end))
