"""The same answers on a Dask cluster of two processes, which these tests start on loopback."""

import os
import signal

import fleet
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import lstd


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def by_date():
    log = fleet.frame()
    for i, (_, rows) in enumerate(log.groupby(pd.to_datetime(log.month).dt.to_period("Q"))):
        month = rows.month.min()
        rows.to_csv(f"{month}.csv") if i % 2 else rows.to_parquet(f"{month}.parquet")
    return "20*"


def assert_same_as_one_process(model, columns):
    alone = lstd.tables.fit(fleet.PATH, **columns, gamma=0.95)
    assert model.evaluation.lam == alone.evaluation.lam
    np.testing.assert_allclose(model.estimates(), alone.estimates(), rtol=1e-9)


@pytest.mark.parametrize("columns", [fleet.BY_STATE, fleet.BY_FEATURES], ids=["state", "features"])
def test_files_split_by_date(client, by_date, columns):
    model = lstd.tables.fit(by_date, **columns, gamma=0.95, scheduler=client)
    assert_same_as_one_process(model, columns)


def test_a_frame_and_a_single_run(client):
    columns = {"state": "condition", "reward": "profit"}
    model = lstd.tables.fit(fleet.frame(), **columns, gamma=0.95, scheduler=client.cluster)
    assert_same_as_one_process(model, columns)


@pytest.mark.parametrize("start_one", [False, True])
def test_command(client, lstd_command, start_one):
    command = ["fit", fleet.PATH, *fleet.options(**fleet.BY_STATE, **fleet.SETTINGS)]
    scheduler = "local" if start_one else client.scheduler.address
    assert lstd_command(*command, "--scheduler", scheduler) == lstd_command(*command)


def test_errors_come_back_from_the_workers(client, by_date):
    fleet.frame()[:1].to_csv("2099.csv")
    with pytest.raises(
        ValueError, match=r"2099.csv, row 2, .*already has a row.*2024-01-01.parquet"
    ):
        lstd.tables.read(by_date, **fleet.BY_STATE, scheduler=client)
    fleet.frame()[:1].assign(profit="?").to_csv("2099.csv")
    with pytest.raises(ValueError, match=r"2099.csv, row 2, column 'profit'"):
        lstd.tables.read(by_date, **fleet.BY_STATE, scheduler=client)


def test_a_worker_dies(client, by_date):
    with lstd.tables.read(by_date, **fleet.BY_STATE, scheduler=client) as log:
        [holder] = client.who_has(log._runner._partitions[:1]).popitem()[1]
        pid = client.run(os.getpid, workers=[holder])[holder]
        os.kill(pid, signal.SIGKILL)
        model = log.fit(gamma=0.95)
    assert holder not in client.nthreads()
    assert_same_as_one_process(model, fleet.BY_STATE)
