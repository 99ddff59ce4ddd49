"""`tierwise stats`, as it reads in a terminal and in JSON."""

import json
import subprocess
import sys
import time
from datetime import datetime

import pytest
from rich.cells import cell_len

from tests.stats.scenes import add_conversation, add_drawn, stats, stats_json, unwrapped
from tests.support.command_line import run_command
from tierwise.archive.reports.periods import period_since


def fits(text):
    return max(map(cell_len, text.splitlines())) <= 80


@pytest.mark.store
def test_it_says_what_a_task_saved_as_the_archive_does(proxy, agent):
    agent.work(45)
    proxy.settle()

    text = stats(proxy.data_dir)

    listed = json.loads(run_command("archive", "list", "--json", "--data-dir", proxy.data_dir).output)
    saved = listed["direct_cost"] - listed["cost"]
    assert stats_json(proxy.data_dir)["total"]["metered"]["saved"] == pytest.approx(saved)
    assert f"Saved about ${saved:.2f}" in text
    assert "45 requests for 1 user turn, with 0 repeated reads" in unwrapped(text)
    assert fits(text)


def test_a_loss_is_called_one(database, tmp_path):
    with database.write() as db:
        add_conversation(db, {"cost": 11, "side_cost": 1, "direct_cost": 10})

    text = unwrapped(stats(tmp_path))

    assert "Lost about $2.00 (20%)" in text
    assert "$10.00 $12.00 lost $2.00 (20%)" in text
    assert "over 3% dearer than direct calls: 1" in text


def test_a_shadow_saves_nothing_and_says_what_it_would(database, tmp_path):
    with database.write() as db:
        add_conversation(db, {"cost": 10, "planned_cost": 7, "action": "shadow"})

    text = unwrapped(stats(tmp_path))

    assert "Saved about $0.00" in text
    assert "in shadow mode would have saved $3.00 (30%)" in text


def test_a_subscription_sees_no_dollars(database, tmp_path):
    plan = {"cost": 7.77, "direct_cost": 11.1, "payment": "subscription"}
    cut_off = {"cost": None, "payment": None, "side_cost": 0.01}
    with database.write() as db:
        add_drawn(db, False, plan, cut_off)
        add_drawn(db, True, plan | {"direct_cost": 7.77, "planned_cost": 5, "action": "holdout"})

    text = stats(tmp_path)
    found = stats_json(tmp_path)

    assert "$" not in text + run_command("archive", "list", "--data-dir", tmp_path).output
    assert "saved about 18% of the usage" in text
    assert found["total"]["metered"]["cost"] == 0
    assert "7.77" not in json.dumps(found)


@pytest.mark.store
def test_mixed_traffic_is_kept_apart(database, tmp_path):
    with database.write() as db:
        add_conversation(db, {"cost": 1, "direct_cost": 2}, {"cost": 90, "direct_cost": 100, "payment": "subscription"})
        add_conversation(db, {"cost": 0, "payment": "unpriced"}, {"cost": None, "payment": None})

    text = unwrapped(stats(tmp_path))

    assert "4 requests in 2 conversations" in text
    assert "leave out 1 for which" in text
    assert "Saved about $1.00 (50%)" in text
    assert "subscription: saved about 10%" in text
    assert "no known price" in text


@pytest.mark.store
def test_rows_of_format_1_count_but_claim_no_signs(database, tmp_path):
    unknown = dict.fromkeys(["payment", "user_turns", "repeated_reads", "failed_calls"])
    with database.write() as db:
        add_conversation(db, unknown | {"cost": 3, "direct_cost": 4}, unknown | {"cost": 0})

    [row] = stats_json(tmp_path, "--by", "model")["rows"]

    assert (row["model"], row["metered"]["saved"], row["unpriced"]["requests"]) == ("gpt-5.4", 1, 1)
    assert "repeated read" not in unwrapped(stats(tmp_path))


@pytest.mark.parametrize("flags", [["--by=user"], ["--by=label"], ["--by=label", "--json"]])
def test_a_name_stays_text(database, tmp_path, flags):
    name = "\x1b]0;x\x07\x9b2J[red]漢\nTotal\u202e"
    with database.write() as db:
        add_conversation(db, {"cost": 1, "label": name}, end_user=name)

    text = stats(tmp_path, *flags)

    assert not set(text) & set("\x1b\x07\x9b\u202e")
    assert "[red]漢" in text
    assert "\nTotal" not in text


def test_a_holdout_says_how_many_more_it_needs(database, tmp_path):
    with database.write() as db:
        for index in range(20):
            add_drawn(db, index < 2, {"cost": 1}, share=0.1)

    text = stats(tmp_path)

    assert text.count("too few to tell") == 4
    assert "roughly 2,000 more" in unwrapped(text)
    assert fits(text)


@pytest.mark.store
def test_a_holdout_shows_what_got_better_and_what_got_worse(database, tmp_path):
    with database.write() as db:
        for index in range(250):
            size = 100 * (1 + index % 3)
            add_drawn(db, True, {"cost": size})
            add_drawn(db, False, {"cost": 0.7 * size, "direct_cost": size, "repeated_reads": index % 2})

    text = stats(tmp_path)

    rows = {line[:14].strip(): line for line in text.splitlines()}
    assert "-30% (" in rows["Cost/session"]
    assert rows["Cost/session"].endswith("better")
    assert rows["Repeated reads"].endswith("WORSE")
    assert "within the measured interval" in unwrapped(text)
    assert fits(text)


def test_nothing_to_show_is_explained(database, tmp_path):
    assert "No requests yet" in stats(tmp_path)
    assert stats_json(tmp_path)["rows"] == []
    with database.write() as db:
        add_conversation(db, {"cost": 1, "at": time.time() - 8 * 86_400})

    assert "try --since all" in stats(tmp_path)
    assert "filters" in stats(tmp_path, "--user", "nobody")
    assert "1 request in 1 conversation" in stats(tmp_path, "--since", "all")


@pytest.mark.sqlite
def test_a_missing_archive_is_named_and_not_made(tmp_path):
    assert "there is no archive in" in stats(tmp_path / "none", status=1)
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize("since", ["", "7", "0d", "-1d", "lately", "2026-13-01", "999999w", "9999-01-01", "9" * 5000])
def test_a_bad_since_is_named(tmp_path, since):
    assert f"'--since': {since!r}" in stats(tmp_path, f"--since={since}", status=2)


@pytest.mark.parametrize(
    ("since", "start"),
    [
        ("today", "03-10"),
        ("1d", "03-10"),
        ("7d", "03-04"),
        ("2W", "02-25"),
        ("2h", "03-10 13:30"),
        ("2026-01-31", "01-31"),
    ],
)
def test_since_counts_whole_days(since, start):
    now = datetime(2026, 3, 10, 15, 30).timestamp()

    assert period_since(since, now).since == datetime.fromisoformat(f"2026-{start}").timestamp()


def test_the_proxy_does_not_load_the_statistics_libraries():
    imports = "import sys, tierwise.server.app, tierwise.archive.reports.holdout"
    program = imports + "; print({'numpy', 'scipy'} & {*sys.modules})"

    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
