"""Revisions and days, through the client and the API."""

import pytest

from skerry.errors import NotFoundError, PolicyError, UsageError
from tests.support.nights import brightest_channel, swapping_model


def test_a_schedule_is_updated_replaced_chained_and_rolled_back(client, tmp_path):
    job, cams = brightest_channel(tmp_path) | {"webhook": None}, tmp_path / "shared"
    schedules, inputs = client.schedules, f"{cams}/{{camera}}/{{date}}"
    first = schedules.add("cams", job, inputs, cron="@daily", tz="Asia/Tokyo", lookback="3d")
    better = swapping_model(tmp_path / "better.onnx")  # The service does not see it.

    updated = schedules.update("cams", networks={"net": better}, expect={"each": "camera"})
    replaced = schedules.add("cams", job, days_ago=0, replace=True)
    second = schedules.add("second", job, after="cams", label="1")

    assert updated.models != first.models == replaced.models
    assert (replaced.tz, replaced.lookback, replaced.inputs) == ("Asia/Tokyo", 3, [inputs])
    assert (second.cron, second.after, second.upcoming) == (None, "cams", [])
    assert schedules.rollback("cams").models == updated.models
    assert schedules.rollback("cams").expect == {}
    assert [each.restores for each in schedules.history("cams")] == [1, 2, None, None, None]
    assert schedules.days("cams", "2026-03-01") == []
    for changes, error, words in [
        ({"inputs": f"{tmp_path}/{{date}}"}, PolicyError, "SKERRY_MEDIA_ROOTS"),
        ({"export": f"{tmp_path}/out/{{date}}"}, PolicyError, "SKERRY_EXPORT_ROOTS"),
        ({"model": "acme/net"}, UsageError, "go with a `task`"),
        ({"lookbak": 3}, UsageError, "lookbak"),
        ({"networks": 3}, UsageError, "networks"),
        ({"cron": None}, UsageError, "needs `cron`"),
        ({"dataset": "none"}, NotFoundError, "no dataset"),
    ]:
        with pytest.raises(error, match=words):
            schedules.update("cams", **changes)
    assert schedules.get("cams").revision == 5
