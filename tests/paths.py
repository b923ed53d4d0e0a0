from pathlib import Path

ROOT = Path(__file__).parent.parent
QUICKSTART = ROOT / "configs" / "quickstart.yaml"
TRAIN, TEST = (ROOT / "experiments" / "quickstart" / name for name in ("train.txt", "test.txt"))
