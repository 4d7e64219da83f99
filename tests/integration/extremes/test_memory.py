"""A short form of `python -m benchmarks.lifecycles`."""

import asyncio
import logging

import pytest

from benchmarks import lifecycles


@pytest.mark.long
def test_pods_that_come_and_go_leave_no_memory_and_no_metric_series_behind(monkeypatch, caplog):
    # So that the caches fill in a short run.
    monkeypatch.setattr("extender.actions.attempts.MAX_ATTEMPTS", 500)
    monkeypatch.setattr(lifecycles, "MISSING_MODELS", 100)
    caplog.set_level(logging.ERROR)  # pytest would keep every record

    samples = asyncio.run(lifecycles.measure(6000))

    # Looser than the full run, since the same noise is spread over fewer pods.
    assert lifecycles.blocks_per_pod(samples) < 0.3, samples
    assert samples[-1].series == samples[0].series
