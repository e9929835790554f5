import errno
import os
import stat

import pytest

from autoimb.errors import InputError
from autoimb.utils.atomic import atomic_write, check_output

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permission bits")


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model.joblib"
    path.write_bytes(b"old")
    return path


def write(path, failure=None):
    with atomic_write(path) as file:
        file.write(b"new")
        if failure:
            raise failure


def test_a_good_path_is_returned(old):
    assert check_output(str(old), ["-", old.with_name("train.csv")]) == old


def test_bad_paths_are_refused(tmp_path, old):
    with pytest.raises(InputError, match="it is a folder"):
        check_output(tmp_path)
    with pytest.raises(InputError, match="there is no folder"):
        check_output(tmp_path / "absent" / "model.joblib")
    with pytest.raises(InputError, match="same file as the input"):
        check_output(old, [old])


def test_an_unwritable_folder_is_refused(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(InputError, match="not writable"):
        check_output(old)


@posix
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_to_an_input_is_refused(old, link):
    link(old, old.with_name("alias"))
    with pytest.raises(InputError, match="same file as the input"):
        check_output(old.with_name("alias"), [old])


def test_the_old_file_stands_until_the_end(old):
    with atomic_write(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "No space left on device"), InputError, "No space left.*Free some space"),
    ],
)
def test_a_failure_leaves_only_the_old_file(old, failure, raised, message):
    with pytest.raises(raised, match=message):
        write(old, failure)
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


@posix
def test_permissions_are_the_usual_or_the_old_ones(old):
    fresh = old.with_name("fresh")
    write(fresh)
    assert fresh.stat().st_mode == old.stat().st_mode
    old.chmod(0o640)
    write(old)
    assert stat.S_IMODE(old.stat().st_mode) == 0o640


@posix
def test_a_link_stays_a_link(old):
    link = old.with_name("latest")
    link.symlink_to(old)
    write(link)
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(check_output(pipe))
        assert reader.read() == b"new"
