import time
import traceback

import pytest

from dataprep.core import StorageError
from dataprep.core.storage.connections import RefusedError, request


class HttpError(Exception):
    """As in gcsfs.retry."""

    def __init__(self, code):
        super().__init__(f"no, {code}")
        self.code = code


def failing(*errors, after=0):
    pending = list(errors)

    def action():
        if not pending:
            return "answer"
        time.sleep(after)
        raise pending.pop(0)

    return action


def test_a_request_that_fails_late_is_tried_again(monkeypatch):
    monkeypatch.setenv("DATAPREP_RETRY_SECONDS", "0.1")
    assert request(failing(TimeoutError(), after=0.2), "gs://bucket/a") == "answer"


@pytest.mark.parametrize("error", [HttpError(401), HttpError(403), HttpError(416), OSError("Forbidden: b/a\nno")])
def test_a_refusal_by_gcs_is_not_an_outage(error):
    with pytest.raises(RefusedError):
        request(failing(error), "gs://bucket/a")


@pytest.mark.parametrize("code", [429, 503])
def test_an_outage_of_gcs_is_ridden_out(code):
    assert request(failing(HttpError(code), HttpError(code)), "gs://bucket/a") == "answer"


def test_a_long_outage_warns_once_and_ends_without_credentials(monkeypatch, caplog):
    monkeypatch.setenv("DATAPREP_RETRY_SECONDS", "0.5")
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(min(seconds, 0.01)))
    errors = [ConnectionError("https://me:hunter2@host/a is down")] * 1000
    with pytest.raises(StorageError, match=r"could not be reached in 0\.5 s") as caught:
        request(failing(*errors), "https://host/a")
    assert caplog.text.count("Trying again") == 1
    assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_ctrl_c_is_not_retried():
    with pytest.raises(KeyboardInterrupt):
        request(failing(TimeoutError(), KeyboardInterrupt()), "gs://bucket/a")
