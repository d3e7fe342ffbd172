import psutil
import pytest

from skneuro._core import memory
from skneuro._core.memory import check_memory_limit

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="needs Linux")


def get_used_bytes():
    usage = psutil.Process().memory_info()
    return usage.rss - usage.shared


@pytest.mark.parametrize(
    ("name", "field"),
    [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data"), ("RLIMIT_RSS", "rss")],
)
def test_resource_limit_of_the_process_is_respected(name, field):
    process = psutil.Process()
    resource = getattr(psutil, name)
    limits = process.rlimit(resource)
    check_memory_limit(1e9, "The array")
    max_bytes = getattr(process.memory_info(), field) + 3 * 10**8
    process.rlimit(resource, (max_bytes, limits[1]))
    try:
        with pytest.raises(ValueError, match=r"The array would need 1\.0 GB"):
            check_memory_limit(1e9, "The array")
    finally:
        process.rlimit(resource, limits)


@pytest.mark.parametrize(
    ("groups", "limit_file", "unlimited_files"),
    [
        ("0::/", "memory.max", {}),
        (
            "0::/slurm/job/step",
            "slurm/job/memory.max",
            {"slurm/job/step/memory.max": "max"},
        ),
        ("5:cpu:/a\n4:memory:/docker/a\n0::/", "memory/memory.limit_in_bytes", {}),
        (
            "4:memory:/slurm/job",
            "memory/slurm/job/memory.limit_in_bytes",
            {"memory/memory.limit_in_bytes": 2**63 - 4096},
        ),
    ],
    ids=["v2 container", "v2 job", "v1 container", "v1 job"],
)
def test_limit_of_a_control_group_is_respected(
    groups, limit_file, unlimited_files, tmp_path, monkeypatch
):
    max_bytes = get_used_bytes() + 4 * 10**8
    for name, text in {
        "list": groups,
        limit_file: max_bytes,
        **unlimited_files,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_CGROUP_LIST", tmp_path / "list")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    check_memory_limit(3.5e8, "The array")
    with pytest.raises(ValueError, match=f"job is limited to {max_bytes / 1e9:.1f} GB"):
        check_memory_limit(4.5e8, "The array")
