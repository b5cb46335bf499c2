"""Builds and starts the two benchmark programs."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "bench"

HELD_TO_AVX2 = {"AXNORM_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}

# Open MPI on shared memory and loopback alone. Unbound, so that rank 0's threads get every core.
MPI_ON_THIS_MACHINE = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_hwloc_base_use_hwthreads_as_cpus": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def get_peers() -> Path:
    """One conda-forge environment holds both peers, their headers and one OpenMP runtime."""
    prefix = ROOT / "build" / "peers"
    create = ["micromamba", "create", "--yes", "--prefix", str(prefix)]
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run([*create, *channel, "pytorch-cpu=2.14.1", "onednn=*=omp*"], check=True)
    return prefix


def build(peers: Path | None) -> Path:
    """Returns the folder of the programs. CMake remembers the peers for later runs."""
    options = ["-DAXNORM_BENCH=ON", *([f"-DAXNORM_PEERS={peers.resolve()}"] if peers else [])]
    configure = ["cmake", "--preset", "release", "-B", str(BUILD), "--log-level=WARNING"]
    subprocess.run([*configure, *options], cwd=ROOT, check=True)
    subprocess.run(["cmake", "--build", str(BUILD)], check=True)
    return BUILD / "bench"


def has_heats(command: list[str]) -> bool:
    listing = subprocess.run([*command, "--benchmark_list_tests"], capture_output=True, text=True)
    if listing.returncode not in (0, 1):
        raise OSError(listing.stderr.strip() or f"{command[0]} ended with {listing.returncode}")
    return listing.returncode == 0


def run(command: list[str], environment: dict[str, str]) -> int:
    return subprocess.run(command, env=os.environ | environment, check=False).returncode
