import pytest

from regrow.system.memory import group_limits


@pytest.mark.parametrize(
    ("memberships", "files", "limits"),
    [
        ("0::/\n", {"memory.max": "4096\n"}, [4096]),
        (
            "0::/jobs.slice/regrow.service\n",
            {"jobs.slice/regrow.service/memory.max": "max\n", "jobs.slice/memory.max": "2048\n"},
            [2048],
        ),
        ("4:memory:/docker/abc\n3:cpu:/\n", {"memory/memory.limit_in_bytes": "1024\n"}, [1024]),
        ("0::/free\n", {}, []),
    ],
)
def test_limits_of_a_container_or_a_service(tmp_path, memberships, files, limits):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert group_limits(memberships, tmp_path) == limits
