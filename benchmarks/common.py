"""Where the benchmarks find their data and keep their scores."""

import os
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("JUDGE_DATA", ROOT.parent / "shared" / "data"))
FLICKR = DATA / "flickr8k"
WIKIPEDIA = DATA / "wikipedia"
OUT = ROOT / "benchmarks" / "out"
STORE = Path(os.environ.get("JUDGE_STORE", OUT / "store"))
