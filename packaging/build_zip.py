"""Builds the portable zip for 64-bit Windows: Python, taiqu, the launchers and a guide.

    python packaging/build_zip.py [FOLDER]

Runs on any system that has pip and micromamba, and a network. The zip goes in FOLDER (dist).
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

HERE = Path(__file__).resolve().parent
PYTHON = "3.11"  # From 3.12 on, Python needs more of Windows than Wine 8 has to test it with.
MOST_MB = 250
# pip judges markers by this machine, so what only Windows needs is named here.
EXTRA_PACKAGES = ("colorama", "polars[rtcompat]")
UNUSED_IN_PYTHON = ("site-packages", "test", "tkinter", "idlelib", "turtledemo", "ensurepip")
UNUSED_LIBRARIES = ("api-ms-*", "tcl*", "tk*", "_tkinter*", "_test*", "*.pdb", "__pycache__")
UNUSED_IN_PACKAGES = (
    "bin",
    "share",
    "*polars_runtime_32*",  # Needs AVX2. Polars takes the other build without it.
    "plotly/labextension",
    "plotly/package_data/widgetbundle.js",
    "**/tests",
    "**/*.lib",
    "**/*.pyi",
)
LAUNCHERS = {"desk.bat": "启动工作台.bat", "nightly.bat": "夜间计算.bat", "taiqu.bat": "taiqu.bat"}


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


def add_python(top: Path, work: Path) -> None:
    """conda-forge's build, with every library that it needs beside python.exe."""
    source, target = work / "conda", top / "python"
    run(
        *("micromamba", "create", "--yes", "--quiet", "--prefix", source, "--platform", "win-64"),
        *("--override-channels", "--channel", "conda-forge", "--no-pyc"),
        *(f"python={PYTHON}", "vc14_runtime", "vcomp14"),
    )
    unused = shutil.ignore_patterns(*UNUSED_IN_PYTHON, *UNUSED_LIBRARIES)
    for name in ("DLLs", "Lib"):
        shutil.copytree(source / name, target / name, ignore=unused)
    for file in (*source.glob("Library/bin/*.dll"), *source.glob("*.dll"), *source.glob("*.exe")):
        if not any(map(file.match, UNUSED_LIBRARIES)):
            shutil.copy(file, target)
    # With this file, Python ignores any other Python on the computer, and its settings.
    paths = ("Lib", "DLLs", r"Lib\site-packages")
    (target / f"python{PYTHON.replace('.', '')}._pth").write_text("\n".join(paths))
    for record in source.glob("conda-meta/*.json"):
        package = json.loads(record.read_bytes())
        if (licences := Path(package["extracted_package_dir"], "info", "licenses")).is_dir():
            shutil.copytree(licences, target / "licenses" / package["name"])


def add_packages(top: Path, work: Path) -> str:
    """Gives taiqu's version."""
    pip, target = (sys.executable, "-m", "pip", "--quiet"), top / "python/Lib/site-packages"
    run(*pip, "wheel", HERE.parent, "--no-deps", "--wheel-dir", work)
    [wheel] = work.glob("taiqu-*.whl")
    run(
        *(*pip, "install", "--target", target, "--no-compile", "--only-binary", ":all:"),
        *("--platform", "win_amd64", "--python-version", PYTHON, wheel, *EXTRA_PACKAGES),
    )
    for path in [path for pattern in UNUSED_IN_PACKAGES for path in target.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    return wheel.name.split("-")[1]


def add_launchers(top: Path) -> None:
    source = HERE / "portable"
    for name, shown in LAUNCHERS.items():  # A Chinese Windows reads batch files as GBK.
        (top / shown).write_text((source / name).read_text("utf-8"), "gbk", newline="\r\n")
    shutil.copy(source / "launch.py", top / "python")
    shutil.copy(source / "guide.html", top / "使用说明.html")


def build(folder: Path) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        work, top = Path(scratch), Path(scratch, "taiqu")
        add_python(top, work)
        version = add_packages(top, work)
        add_launchers(top)
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"taiqu-{version}-windows.zip"
        with ZipFile(path, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
            for file in sorted(top.rglob("*")):
                if file.is_file():
                    archive.write(file, file.relative_to(work))
    return path


if __name__ == "__main__":
    built = build(Path(sys.argv[1] if sys.argv[1:] else "dist"))
    size_mb = built.stat().st_size / 1e6
    print(f"{built}: {size_mb:.0f} MB")
    if size_mb > MOST_MB:
        sys.exit(f"The zip is over {MOST_MB} MB.")
