"""A program on a terminal of its own."""

import fcntl
import os
import pty
import select
import subprocess
import termios
from contextlib import contextmanager


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self.shown = descriptor, b""

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    def wait_for(self, text):
        """What was shown before the text, since the last wait."""
        while text.encode() not in self.shown:
            assert select.select([self._descriptor], [], [], 60)[0], self.shown
            self.shown += os.read(self._descriptor, 65_536)
        before, _, self.shown = self.shown.partition(text.encode())
        return before.decode()


@contextmanager
def terminal(command, folder, **variables):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | variables,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        yield Terminal(ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
