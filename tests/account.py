"""The rules of docs/trading.md as an account of shares and cash, one step at a time.

It shares no code with the product, and never reads a row before that row's step.
"""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field

import pandas as pd


@dataclass
class Entity:
    price: float = math.nan
    priced_at: int = -1
    longest_gap: int = 0
    written_off: bool = False
    in_universe: bool = False
    decision: dict | None = None
    rates: dict = field(default_factory=dict)
    cost_bps: float = 0
    borrow_bps: float = 0


@dataclass(eq=False)
class Position:
    entity: object
    size: float
    counts: float
    """Its part of a whole cross-section."""
    row: dict
    to_open: int
    """Own steps left."""
    rules: dict
    to_close: int | None = None
    opened: object = None


@dataclass
class Account:
    cash: float = 1.0
    shares: dict = field(default_factory=lambda: defaultdict(float))
    lots: dict = field(default_factory=dict)
    """Each position's part of those shares."""
    written_off: dict = field(default_factory=dict)
    due: set = field(default_factory=set)
    ruined: bool = False

    def value(self, prices):
        return self.cash + sum(count * prices[name] for name, count in self.shares.items() if count)

    def weights(self, prices):
        value = self.value(prices)
        return {name: count * prices[name] / value for name, count in self.shares.items() if count}

    def trade(self, name, count, price):
        self.cash -= (count - self.shares[name]) * price
        self.shares[name] = count

    def scale(self, factor):
        self.cash *= factor
        for book in (self.shares, self.lots, self.written_off):
            for name in book:
                book[name] *= factor


def sign(number):
    return int(number > 0) - int(number < 0)


def best(signals, places):
    """Each one's part of the places, which ties at the edge share."""
    parts = []
    for signal in signals:
        above = sum(other > signal for other in signals)
        parts.append(min(1, max(0, places - above) / signals.count(signal)) / places if places else 0)
    return parts


def sizes(rule, rows):
    signals, count = [row["signal"] for row in rows], len(rows)
    if callable(rule):
        return list(rule(pd.DataFrame(rows)))
    if rule == "sign":
        return [sign(signal) / count for signal in signals]
    if rule == "long_only":
        return [(signal > 0) / count for signal in signals]
    if rule == "proportional":
        return [max(-1, min(1, row["signal"] / row["scale"])) / count for row in rows]
    if rule == "long_short":
        ranks = [sum(sign(signal - other) for other in signals) for signal in signals]
        return [rank / (sum(map(abs, ranks)) or 1) for rank in ranks]
    found = [0.0] * count
    for side, size in rule.items():
        places = size if isinstance(size, int) else max(1, count * int(size[:-1]) // 100)
        direction = 1 if side == "top" else -1
        parts = best([direction * signal for signal in signals], min(places, count // len(rule)))
        found = [old + direction * part / len(rule) for old, part in zip(found, parts, strict=True)]
    return found


def rebalancing_steps(times, period):
    if isinstance(period, int):
        return set(range(period - 1, len(times), period))
    periods = [time.to_period({"1W": "W-SUN", "1mo": "M", "1D": "D"}[period]) for time in times]
    following = times[-1] + pd.Series(times).diff().median()
    while following.day_of_week > 4 and all(time.day_of_week < 5 for time in times):
        following += pd.Timedelta(days=1)
    periods.append(following.to_period(periods[0].freq))
    return {step for step in range(len(times)) if periods[step] != periods[step + 1]}


class Simulation:
    """`table` has time, entity, price, `signal` on the tested decisions, and perhaps `universe`.

    `untested` has the times that belong to other splits, whose decisions are the rows with a label `y`.
    Barrier exits are given by `label_end`, and `exit_price` where a high or low touched the barrier.
    `switches` has the rules that take over at some times.
    """

    def __init__(self, table, rules, untested=(), switches=None):
        self.untested, self.recorded = set(untested), []
        self.per_year = rules["periods_per_year"]
        by_time = defaultdict(list)
        for row in table.to_dict("records"):
            by_time[row["time"]].append(row)
        self.times = sorted(by_time)
        self.rules = self.completed(rules)
        self.scaling = [(0, self.rules)]
        self.entities, self.positions = defaultdict(Entity), []
        self.account, self.unscaled, self.bought = Account(), Account(), None
        self.market, self.unscaled_returns, self.has_held = [], [], False
        self.highest = {"cost_bps": 0, "borrow_bps": 0}
        self.index, self.busy, self.decided = math.nan, [], []
        rows, holdings, profits = [], [], []
        for step, time in enumerate(self.times):
            self.step, self.time = step, time
            if time in (switches or {}):
                self.rules = self.completed(switches[time])
                self.scaling.append((step + self.rules["lag"], self.rules))
            row, profit = self.advance(by_time[time])
            rows.append(row)
            profits.append(profit)
            holdings.append(self.account.weights(self.prices()))
        self.returns = pd.DataFrame(rows, index=self.times, dtype=float)
        self.holdings, self.profits = (
            pd.DataFrame(one, self.times, sorted(self.entities), float).fillna(0)
            for one in (holdings, profits)
        )

    def completed(self, rules):
        defaults = {"position": "sign", "lag": 1, "cost_bps": 0, "borrow_bps": 0, "max_leverage": 5}
        rebalancing = "rebalance" in rules and rebalancing_steps(self.times, rules["rebalance"])
        at_barriers = not (rules.get("hold") or rules.get("rebalance"))
        return defaults | rules | {"rebalancing": rebalancing, "at_barriers": at_barriers}

    def prices(self):
        return {name: entity.price for name, entity in self.entities.items()}

    def members(self):
        return [
            name
            for name, one in self.entities.items()
            if one.in_universe and one.priced_at >= 0 and not one.written_off
        ]

    def advance(self, rows):
        before, members = self.prices(), self.members()
        borrow = {name: entity.borrow_bps for name, entity in self.entities.items()}
        trading, lost = self.read(rows)
        now = self.prices()
        self.market.append(statistics.fmean([now[name] / before[name] - 1 for name in members] or [0]))
        decisions = self.decide(rows)
        benchmark = self.benchmark(rows, before, now, bool(decisions))

        waiting = bool(self.positions)
        self.open_positions(decisions, trading)
        self.decided.append(bool(decisions))
        self.busy.append(waiting or bool(self.positions))
        exits = [one for one in self.positions if one.opened is not None and self.touched(one)]
        changed = self.move_positions(trading, lost)
        held = [position for position in self.positions if position.opened is not None]
        whole = max(1, sum(position.counts for position in held))
        targets = {position: position.size / whole for position in held}

        step = before, now, trading, lost, changed, borrow, exits
        unscaled = self.settle(self.unscaled, targets, *step)[0]
        self.recorded.append(self.busy[-1] or self.time not in self.untested)
        if self.has_held and self.recorded[-1]:
            self.unscaled_returns.append(unscaled["gross"])
        self.has_held |= unscaled["exposure"] > 1e-12
        factor = self.leverage()
        row, profit = self.settle(self.account, {one: factor * size for one, size in targets.items()}, *step)
        return row | {"market": self.market[-1], "benchmark": benchmark}, profit

    def read(self, rows):
        """The entities that have a price, and those that are written off at this step."""
        trading, lost = set(), set()
        for row in rows:
            entity = self.entities[row["entity"]]
            for key in ("cost_bps", "borrow_bps"):
                if not math.isnan(rate := row.get(self.rules[key], self.rules[key])):
                    entity.rates[key] = rate
                    self.highest[key] = max(self.highest[key], rate)
        for row in rows:
            entity = self.entities[row["entity"]]
            if math.isnan(row["price"]):
                continue
            trading.add(row["entity"])
            entity.in_universe = row.get("universe", True)
            if entity.priced_at >= 0:
                entity.longest_gap = max(entity.longest_gap, self.step - entity.priced_at - 1)
            entity.price, entity.priced_at, entity.written_off = row["price"], self.step, False
            for key, rate in (self.highest | entity.rates).items():
                setattr(entity, key, rate)
        for name, entity in self.entities.items():
            missed = self.step - entity.priced_at
            if entity.priced_at >= 0 and not entity.written_off and missed > max(5, 2 * entity.longest_gap):
                entity.written_off = True
                lost.add(name)
        return trading, lost

    def benchmark(self, rows, before, now, decided):
        if column := self.rules.get("benchmark"):
            known = [row[column] for row in rows if not math.isnan(row[column])]
            last, self.index = self.index, known[0] if known else self.index
            return 0 if math.isnan(last) else self.index / last - 1
        if self.bought is None:
            if decided:
                self.bought = {name: 1 / now[name] for name in self.members()}
            return 0
        old, new = (sum(count * at[name] for name, count in self.bought.items()) for at in (before, now))
        return new / old - 1 if old else 0

    def decide(self, rows):
        decisions = [row | {"step": self.step} for row in rows if not math.isnan(row["signal"])]
        for row in rows if self.time in self.untested else ():
            if row["universe"] and not math.isnan(row["y"]):
                self.entities[row["entity"]].decision = None
        for row in decisions:
            if side := self.rules.get("side"):
                row["signal"] = max(row["signal"], 0) * sign(row[side])
            self.entities[row["entity"]].decision = row
        return decisions

    def open_positions(self, decisions, trading):
        def wait(name, rules):
            """Counted down at each own step, this one included."""
            return rules["lag"] + 1 if name in trading else max(rules["lag"], 1)

        for position in self.positions:
            if self.step in (position.rules["rebalancing"] or ()):
                position.to_close = position.to_close or wait(position.entity, position.rules)
        rebalancing = self.rules["rebalancing"]
        if rebalancing is not False and self.step not in rebalancing:
            return
        carried = [
            one.decision
            for name, one in self.entities.items()
            if name not in trading
            and not one.written_off
            and one.decision
            and 0 <= one.priced_at <= one.decision["step"] < self.step
        ]
        if not (section := decisions + carried):
            return
        rule = self.rules["position"]
        found = sizes(rule, [row | {"time": self.time} for row in section])
        gross = sum(map(abs, found)) if rule == "long_short" or isinstance(rule, dict) else 0
        for row, size in zip(section, found, strict=True):
            name = row["entity"]
            listed = self.entities[name].priced_at >= 0 and not self.entities[name].written_off
            if listed and (row["step"] == self.step or rebalancing):
                counts = abs(size) / gross if gross > 1e-12 else 1 / len(section)
                self.positions.append(Position(name, size, counts, row, wait(name, self.rules), self.rules))

    def touched(self, position):
        row = position.row
        within_bar = position.rules["at_barriers"] and not math.isnan(row.get("exit_price", math.nan))
        return within_bar and row["label_end"] == self.time

    def move_positions(self, trading, lost):
        """Whether any opened or closed."""
        changed, left = False, []
        for position in self.positions:
            was_open, hold = position.opened is not None, position.rules.get("hold")
            closes = position.entity in lost or self.touched(position)
            if position.entity in trading and not closes:
                if position.rules["at_barriers"] and position.row.get("label_end") == self.time:
                    position.to_close = position.rules["lag"] + 1
                if position.to_close:
                    position.to_close -= 1
                    closes = position.to_close == 0
                if was_open and isinstance(hold, str):
                    closes = self.time >= position.opened + pd.Timedelta(hold)
                position.to_open -= 1
                if position.to_open == 0 and not closes:
                    position.opened, changed = self.time, True
                    if isinstance(hold, int):
                        position.to_close = hold
            changed |= closes and was_open and position.entity not in lost
            if not closes:
                left.append(position)
        self.positions = left
        return changed

    def leverage(self):
        rules = [rules for start, rules in self.scaling if start <= self.step][-1]
        if not (target := rules.get("target_volatility")):
            return 1
        known, most = self.step - rules["lag"], rules["max_leverage"]
        sample = self.unscaled_returns[: -rules["lag"] or None][-60:]
        if len(sample) < 20:
            sample, most = self.market[1 : max(known + 1, 0)][-60:], min(most, 1)
        if len(sample) < 20:
            return min(most, 1)
        volatility = statistics.stdev(sample) * math.sqrt(self.per_year)
        return min(most, target / volatility) if volatility else most

    def settle(self, account, targets, before, now, trading, lost, changed, borrow, exits):
        """One step's row, and each entity's part of its net return."""
        row = dict.fromkeys(
            ("gross", "cost", "net", "turnover", "exposure", "net_exposure", "long", "short"), 0
        )
        if account.ruined:
            return row, {}
        start, profit, costs = account.value(before), defaultdict(float), defaultdict(float)
        earning = [(name, count, now[name]) for name, count in account.shares.items() if count]
        for name, count, _ in earning:
            costs[name] = max(-count, 0) * before[name] / start * borrow[name] / 1e4 / self.per_year
        for name in trading & set(account.written_off):
            count = account.written_off.pop(name)
            earning.append((name, count, now[name]))
            account.cash += count * (now[name] - before[name])
        gains = {name: count * (price - before[name]) for name, count, price in earning}
        sides, sold = (
            {name: "short" if count < -1e-15 * start else "long" for name, count, _ in earning},
            defaultdict(float),
        )
        for position in exits:
            name, count, price = position.entity, account.lots[position], position.row["exit_price"]
            account.trade(name, account.shares[name] - count, price)
            gains[name] = gains.get(name, 0) + count * (price - now[name])
            sold[name] += abs(count) * price
        for name, gain in gains.items():
            profit[name] += gain / start
            row[sides.get(name, "long")] += gain / start
        value = account.value(now)
        row["gross"] = value / start - 1
        if value <= 0:
            account.ruined = True
            account.shares.clear()
            paid = -1 / row["gross"]
            row = {key: amount * paid for key, amount in row.items()} | {"gross": -1, "net": -1}
            return row, {name: amount * paid for name, amount in profit.items()}

        for name in lost:
            account.written_off[name] = account.shares[name]
            account.trade(name, 0, now[name])
        if changed:
            account.due = set(self.entities)
        for name in account.due & trading:
            lots = {one: size * value / now[name] for one, size in targets.items() if one.entity == name}
            account.lots |= lots
            count = sum(lots.values())
            traded = (abs(count - account.shares[name]) * now[name] + sold[name]) / value
            row["turnover"] += traded
            costs[name] += traded * self.entities[name].cost_bps / 1e4
            account.trade(name, count, now[name])
        account.due -= trading
        row["cost"] = sum(costs.values())
        row["net"] = row["gross"] - row["cost"]
        weights = account.weights(now).values()
        row |= {"exposure": sum(map(abs, weights)), "net_exposure": sum(weights)}
        account.scale(start * (1 + row["net"]) / value)
        return row, {name: profit[name] - costs[name] for name in {*profit, *costs}}
