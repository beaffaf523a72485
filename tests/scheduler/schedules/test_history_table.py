"""How `schedule history` shows a revision."""

from skerry.cli.tables.schedule_tables import show_revisions


def test_each_change_has_a_line_of_its_own(nights, capsys):
    nights.add()
    schedule = nights.add(replace=True, lookback=2, days_ago=3)

    show_revisions(schedule, nights.schedules.history("cams"), as_json=False)

    changes = [line for line in capsys.readouterr().out.splitlines() if "->" in line]
    assert sorted("lookback" in line for line in changes) == [False, True]
