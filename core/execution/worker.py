"""The far end of LocalEngine: runs the tasks that its parent process sends."""

import importlib
import os
import pickle
import threading
import traceback
from queue import SimpleQueue


def serve(preload: list[str]) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library that prints must not corrupt the replies.
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    for module in preload:
        importlib.import_module(module)
    while True:
        try:
            reply = pickle.dumps((True, pickle.loads(requests.get())()), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
            reply = pickle.dumps((False, error))
        try:
            replies.write(reply)
            replies.flush()
        except BrokenPipeError:
            os._exit(1)


def _listen(requests: SimpleQueue[bytes]) -> None:
    """Read on while a task runs: the pipe's end means that the parent died, even by kill -9."""
    # Not through sys.stdin: a forked child closes that, and would wait for this thread's lock on it for ever.
    pipe = os.fdopen(os.dup(0), "rb")
    while len(header := pipe.read(8)) == 8:
        size = int.from_bytes(header, "little")
        request = pipe.read(size)
        if len(request) < size:
            break
        requests.put(request)
    os._exit(1)
