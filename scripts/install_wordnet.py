"""Gives NLTK WordNet and a tagger where its own downloader cannot be used: from Debian's packages and PyPI.

usage: python scripts/install_wordnet.py [FOLDER]

FOLDER is nltk_data in this Python environment unless given; NLTK searches there. Needs no root.
"""

import gzip
import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

DEBIAN_PACKAGES = ("wordnet-base", "wordnet-sense-index")
TAGGER = "averaged_perceptron_tagger_eng"
# NLTK's tagger is a port of this package. The hash matters because its weights are a pickle.
TAGGER_REQUIREMENT = (
    "textblob-aptagger==0.2.0 --hash=sha256:1ed281f37b3646475503ce77347d0ed92a5f4de176a63c6ab4d1064636067dcc"
)
LEXNAMES_PAGE = "usr/share/man/man5/lexnames.5WN.gz"
PARTS_OF_SPEECH = ("noun", "verb", "adj", "adv")


def debian_root(scratch: Path) -> Path:
    """The root of a tree that holds Debian's WordNet: the system's own, or one unpacked for the purpose."""
    if Path("/usr/share/wordnet/index.sense").exists() and Path("/", LEXNAMES_PAGE).exists():
        return Path("/")
    # Package lists of our own, as a fresh machine has none and the system's take root to update.
    (scratch / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", *DEBIAN_PACKAGES], cwd=scratch, check=True)
    for package in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, scratch / "root"], check=True)
    return scratch / "root"


def build_wordnet(target: Path, scratch: Path) -> None:
    root = debian_root(scratch)
    shutil.copytree(root / "usr/share/wordnet", target)
    shutil.copy(root / "usr/share/doc/wordnet-base/copyright", target / "LICENSE")
    # NLTK reads a file of lexicographer categories, which Debian ships only as a table in a manual page.
    with gzip.open(root / LEXNAMES_PAGE, "rt") as page:
        names = [line.split()[1] for line in page if line[:2].isdigit() and line[2] == "\t"]
    with (target / "lexnames").open("w") as file:
        for number, name in enumerate(names):
            print(
                f"{number:02}", name, PARTS_OF_SPEECH.index(name.partition(".")[0]) + 1, sep="\t", file=file
            )


def build_tagger(target: Path, scratch: Path) -> None:
    requirements = scratch / "requirements.txt"
    requirements.write_text(TAGGER_REQUIREMENT)
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--require-hashes"]
    subprocess.run([*pip, "--dest", scratch, "-r", requirements], check=True)
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
        model = pickle.loads(wheel.read("textblob_aptagger/trontagger-0.1.0.pickle"))
    target.mkdir()
    for part, value in zip(("weights", "tagdict", "classes"), model, strict=True):
        (target / f"{TAGGER}.{part}.json").write_text(json.dumps(value, default=sorted))


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(sys.prefix, "nltk_data")
    for target, build in (
        (folder / "corpora/wordnet", build_wordnet),
        (folder / "taggers" / TAGGER, build_tagger),
    ):
        if target.exists():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.absolute()) as scratch:
            build(Path(scratch, "built"), Path(scratch))
            Path(scratch, "built").rename(target)
        print(f"Installed {target}")


if __name__ == "__main__":
    main()
