"""The installed package as a whole, and the examples in the docs."""

import importlib.metadata
import re
import sys
from pathlib import Path

import pytest

import axnorm

ROOT = Path(__file__).parents[2]

LIST_LIBRARIES = """
import {}, {}
axnorm.normalize(torch.randn(512, 4096).exp())
print(*{{line.split("/")[-1] for line in open("/proc/self/maps")}})
"""


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def test_metadata():
    assert axnorm.__version__ == importlib.metadata.version("axnorm")
    required = [line for line in importlib.metadata.requires("axnorm") if "extra" not in line]
    assert [re.match(r"\w+", line)[0] for line in required] == ["numpy"]
    tops = {file.parts[0] for file in importlib.metadata.files("axnorm")}
    assert tops == {"axnorm", f"axnorm-{axnorm.__version__}.dist-info"}


@pytest.mark.parametrize(
    ("name", "holder"), [("highway", "Google"), ("nanobind", "Jakob"), ("robin-map", "Planchon")]
)
def test_notices(name, holder):
    assert holder in (Path(axnorm.__file__).parent / f"notices/{name}.txt").read_text()


def test_readme_example_runs_without_torch(run_python):
    (example,) = python_blocks("README.md")
    assert run_python("-c", f"import sys; sys.modules['torch'] = None\n{example}")


@pytest.mark.parametrize("page", ["python", "statistics"])
def test_manual_examples_run(run_python, page):
    assert run_python("-c", "\n".join(python_blocks(f"docs/{page}.md")))


def test_padded_sentences(run_python, tmp_path):
    printed = run_python(ROOT / "python/examples/padded_sentences.py", "picture.png")
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
    numbers = [float(number) for number in re.findall(r"-?\d+\.\d{4}", printed)]
    per_sentence = [3.6667, 11.3333, 23, 87.1111, 376.6667, 888.6667, -0.1571, -0.0607, 2.6393]
    per_sentence += [3.3, 10.2, 20.7, 78.5, 339.1, 799.9]
    per_position = [11, 15.3333, 11.6667, 180.6667, 574, 776.4444, -0.5696, -0.5026, 1.3722]
    per_position += [9.9, 13.8, 10.5, 162.7, 516.7, 698.9]
    assert numbers[:30] == per_sentence + per_position
    assert numbers[30:33] + numbers[45:48] == [11, 17, 23, 11, 23, 35]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("order", [("axnorm", "torch"), ("torch", "axnorm")])
def test_one_openmp_runtime_and_no_other_library(run_python, order):
    loaded = run_python("-c", LIST_LIBRARIES.format(*order)).split()
    assert len([name for name in loaded if re.match(r"lib[gi]?omp", name)]) == 1, loaded
    assert not [name for name in loaded if name.startswith(("libhwy", "libaxnorm"))]
