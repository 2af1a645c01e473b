"""Makes the fixtures here with a released backfold: `python make.py CHECKOUT`, for a checkout of 74c5c54."""

import os
import re
import shutil
import sys
from pathlib import Path
from types import ModuleType

import numpy as np

HERE, CHECKOUT = Path(__file__).parent.resolve(), Path(sys.argv[1]).resolve()
PROJECT = HERE / "project"


def copy_manual():
    for page in (CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")):
        blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        code = [text for language, text in blocks if language == "python"]
        studies = [text for language, text in blocks if language == "yaml" and "\nmodels:" in text]
        # The examples of scheduling need a Prefect server.
        if code and page.name != "scheduling.md":
            (HERE / f"manual/{page.stem}.txt").write_text("\n".join(code))
        for number, text in enumerate(studies):
            (HERE / f"manual/{page.stem}-{number}.yaml").write_text(text)


def write_tables(bf):
    trading = bf.make_regression(200, features=1, entities=2, freq="B", seed=1).drop(columns="y")
    edge = 0.01 * trading.groupby("entity")["x0"].shift(fill_value=0)
    growth = 1 + edge + np.random.default_rng(0).normal(0, 0.01, len(trading))
    trading["close"] = 100 * growth.groupby(trading["entity"]).cumprod()
    classes = bf.make_regression(150, features=2, signal=0.6, seed=2)
    classes["y"] = np.array(["down", "flat", "up"])[np.digitize(classes["y"], [-0.4, 0.4])]
    ensemble = bf.make_regression(150, features=2, horizon=2, signal=0.6, seed=3)
    for name, table in {"trading": trading, "classes": classes, "ensemble": ensemble}.items():
        table.to_csv(f"{name}.csv", index=False, float_format="%.2f")


def import_features():
    """Under a relative file name, since the model's pickle holds that name."""
    module = sys.modules["features"] = ModuleType("features")
    module.__file__ = "features.py"
    exec(compile(Path("features.py").read_text(), "features.py", "exec"), vars(module))


def run_studies(bf):
    for folder in ("runs", "store", "predictions"):
        shutil.rmtree(folder, ignore_errors=True)
    Path("predictions").mkdir()
    for study in sorted(Path().glob("*.yaml")):
        result = bf.Study(study).run(out=f"runs/{study.stem}", workers=0)
        result.predict(f"{study.stem}.csv").to_parquet(f"predictions/{study.stem}.parquet")
        (result.folder / "report.html").unlink()
    # No later version reuses them, as their keys cover backfold's own code.
    shutil.rmtree("store/fits")
    for record in Path("store/ledger").rglob("*.ended.json"):
        record.write_text(record.read_text().replace(f"{PROJECT}/", ""))


if __name__ == "__main__":
    sys.path.insert(0, str(CHECKOUT / "pipeline"))
    import backfold

    (HERE / "manual").mkdir(exist_ok=True)
    copy_manual()
    os.chdir(PROJECT)
    write_tables(backfold)
    import_features()
    run_studies(backfold)
