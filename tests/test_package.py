import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
TREES = {"steerer": "steerer", "adapters": "steerer/adapters", "policies": "steerer/policies"}


def test_the_wheel_holds_every_file_and_runs_without_torch(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for tree in TREES:  # without the two links, as in a clone that cannot make them
        skipped = shutil.ignore_patterns("__pycache__", "adapters", "policies")
        shutil.copytree(ROOT / tree, source / tree, ignore=skipped)
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{inside}/{path.relative_to(source / tree).as_posix()}"
        for tree, inside in TREES.items()
        for path in (source / tree).rglob("*")
        if path.is_file()
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
        archive.extractall(site)
    assert wheel.stat().st_size < 90_000_000

    program = """
import sys
sys.modules["torch"] = sys.modules["transformers"] = None
import os
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
import steerer
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
reply = steerer.Steerer(lambda text: text, emotion="joy", judge="emotion").chat("I am so happy")
print(steerer.__file__, reply.steered, reply.score > 0.5)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=site, capture_output=True, text=True)
    assert done.stdout == f"{site / 'steerer/__init__.py'} True True\n", done.stderr
