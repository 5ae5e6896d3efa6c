"""A log's order, names and unused columns give the clean answer or a refusal."""

from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fleet import HABIT, MACHINE, dates, history, linked, transitions

import qladder as ql

FULL = history()
BARE = FULL.drop("step", "next_state")
WEEKS = dates(FULL["step"])
RNG = np.random.default_rng(0)


def shuffled(frame, seed=0):
    return frame.sample(fraction=1, shuffle=True, seed=seed)


def replaced(frame, column, rows, cell):
    return frame.with_columns(frame[column].cast(pl.String).clone().scatter(rows, cell))


ORDERS = {
    "count": FULL["step"] + 1,
    "date": WEEKS,
    "text": WEEKS.dt.strftime("%B %d, %Y"),
    "packed": WEEKS.dt.strftime("%Y%m%d").cast(int),
    "label": "W" + FULL["step"].cast(pl.String),
    "short year": WEEKS.dt.strftime("%d-%b-%y"),
    "year and month": 202000 + FULL["step"] // 12 * 100 + FULL["step"] % 12 + 1,
    "iso week": WEEKS.dt.strftime("%G-W%V"),
    "month": pl.Series([f"{2020 + n // 12}-{n % 12 + 1:02}" for n in FULL["step"]]),
    "month first": pl.Series([f"{n % 12 + 1:02}.{2020 + n // 12}" for n in FULL["step"]]),
    "statistical": pl.Series([f"{2020 + n // 12}M{n % 12 + 1:02}" for n in FULL["step"]]),
    "packed, day first": WEEKS.dt.strftime("%d%m%Y").cast(int),
    "american": WEEKS.dt.strftime("%m/%d/%y"),
    "british": WEEKS.dt.strftime("%d/%m/%y"),
    "hungarian": WEEKS.dt.strftime("%Y. %m. %d."),
    "german week": WEEKS.dt.strftime("%G-KW%V"),
    "clock": pl.Series([time(n // 2, n % 2 * 30).strftime("%I:%M %p") for n in FULL["step"]]),
    "seconds": WEEKS.dt.epoch("s") + RNG.integers(0, 86_400, len(FULL)),
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_an_order_under_another_title(order):
    frame = BARE.with_columns(when=order)
    for table in (frame, frame.reverse(), frame.reverse().with_row_index("row")):
        log = ql.read_log(table)
        assert transitions(log) == linked(FULL)
        assert "'when' as step" in repr(log)
    with pytest.raises(ql.Error, match=r"'when' .*--column 'step=when'"):
        ql.read_log(shuffled(frame))
    assert transitions(ql.read_log(shuffled(frame), columns={"step": "when"})) == linked(FULL)


def test_an_uneven_count_is_seen_to_be_the_order_of_shuffled_rows():
    days = pl.Series(RNG.integers(5, 60, len(FULL))).cum_sum()
    with pytest.raises(ql.Error, match=r"'days' .*may give the order"):
        ql.read_log(shuffled(BARE.with_columns(days=days)))


def test_several_columns_may_make_the_order_or_the_episode():
    months = FULL["step"] + 8
    frame = BARE.with_columns(year=2022 + months // 12, month=months % 12 + 1).reverse()
    with pytest.raises(ql.Error, match="Name all that do"):
        ql.read_log(frame)
    frame = frame.with_columns(site=pl.col("episode") % 2, episode=pl.col("episode") // 2)
    log = ql.read_log(frame, columns={"step": ["year", "month"], "episode": ["site", "episode"]})
    assert transitions(log) == linked(FULL)


def test_repeated_rows_are_no_steps():
    frame = BARE.with_columns(date=WEEKS)
    with pytest.raises(ql.Error, match="Drop the repeats"):
        ql.read_log(pl.concat([frame, frame[::10]]).sort("episode", "date"))


def test_next_states_that_pandas_shifted(tmp_path):
    codes = pl.col("state", "next_state").replace_strict({"new": 0, "worn": 1, "broken": 2})
    frame = pd.DataFrame(FULL.with_columns(codes).to_dict(as_series=False))
    frame.assign(next_state=frame.groupby("episode").state.shift(-1)).to_csv(tmp_path / "log.csv")
    assert transitions(ql.read_log(tmp_path / "log.csv")) == linked(FULL.with_columns(codes))
    with pytest.raises(ql.Error, match="the next episode's first state"):
        ql.read_log(frame.assign(next_state=frame.state.shift(-1)))
    by_month = FULL.with_columns(episode=pl.int_range(pl.len()) // 4).drop("step")
    assert transitions(ql.read_log(by_month)) == transitions(FULL)


def test_a_pandas_index_of_dates_gives_the_order():
    frame = pd.DataFrame(BARE.to_dict(as_series=False), pd.DatetimeIndex(WEEKS.to_list()))
    assert transitions(ql.read_log(frame.iloc[::-1])) == linked(FULL)


def test_newest_first_with_nothing_to_say_so_is_seen_by_what_the_actions_do():
    with pytest.raises(ql.Error, match="seem to run newest first"):
        ql.read_log(BARE.reverse())


def test_a_countdown_does_not_turn_a_log_round():
    frame = BARE.with_columns(weeks_left=40 - FULL["step"])
    assert transitions(ql.read_log(frame)) == linked(FULL)
    with pytest.raises(ql.Error, match=r"'weeks_left' .*counts down"):
        ql.read_log(frame.head(8))


def test_a_temperature_titled_t_is_no_time():
    frame = BARE.with_columns(T=RNG.normal(60, 5, len(BARE)))
    with pytest.raises(ql.Error, match=r"'T' .*another order"):
        ql.read_log(frame)
    assert transitions(ql.read_log(frame, ignore="T")) == linked(FULL)


def test_ties_in_the_order():
    frame = BARE.with_columns(date=dates(FULL["step"] // 4, days=1))
    assert transitions(ql.read_log(frame)) == linked(FULL)
    by_date = [t.sort("date", maintain_order=True) for t in (frame.reverse(), shuffled(frame))]
    for table in (frame.reverse(), shuffled(frame), *by_date):
        with pytest.raises(ql.Error, match="'date' repeats a time"):
            ql.read_log(table)
    clock = (FULL["step"] % 4 * 5).cast(pl.String) + ":30"
    for finer in (frame.with_columns(at=clock), frame.with_columns(visit=FULL["step"])):
        assert transitions(ql.read_log(shuffled(finer))) == linked(FULL)
    named = ql.read_log(frame.with_columns(FULL["next_state"]).reverse())
    assert transitions(named) == transitions(FULL)


@pytest.mark.parametrize("lost", [0.02, 0.3, 0.6])
@pytest.mark.parametrize("order", ["date", "month", "seconds", "count"])
def test_no_step_crosses_a_lost_row(tmp_path, order, lost):
    kept = np.random.default_rng(1).random(len(FULL)) > lost
    log = ql.read_log(BARE.with_columns(timestamp=ORDERS[order]).filter(kept).reverse())
    log.write(tmp_path / "log.csv")
    for read in (log, ql.read_log(tmp_path / "log.csv")):
        assert transitions(read) == linked(FULL.filter(kept))
        assert read.first.sum() == len(FULL.filter(kept, step=0))
    assert "rows are missing in" in log.notes[0]


def test_intervals_cover_the_truth_though_rows_are_lost():
    truth = ql.evaluate(ql.from_table(MACHINE, start="new"), HABIT, discount=0.9).start_value
    covered = 0
    for seed in range(20):
        frame = history(seed).with_columns(date=WEEKS).drop("step", "next_state")
        log = ql.read_log(frame.filter(np.random.default_rng(seed).random(len(frame)) > 0.3))
        guess = ql.estimate(log, HABIT, discount=0.9)
        covered += guess.conclusive and guess.low <= truth <= guess.high
    assert covered >= 17


def test_importance_sampling_declines_where_rows_are_lost():
    frame = letting().with_columns(step=pl.int_range(pl.len()).over("episode"))
    assert ql.estimate(ql.read_log(frame), discount=1, method="importance").conclusive
    log = ql.read_log(frame.filter(pl.col("step") != 1).drop("next_state"))
    assert "rows are missing" in ql.estimate(log, discount=1, method="importance").reason


def test_a_count_that_skips_is_asked_about():
    frame = BARE.with_columns(week=FULL["step"]).filter(FULL["step"] % 10 != 5)
    with pytest.raises(ql.Error, match=r"'week' .*skips at row 5"):
        ql.read_log(frame)


def test_gaps_that_are_no_lost_rows():
    start = np.datetime64("2024-01-01")
    working_days = np.busday_offset(start, FULL["step"].to_numpy())
    uneven = start + np.cumsum(RNG.integers(3, 30, len(FULL))).astype("timedelta64[D]")
    slow_repair = (1 + (FULL["action"] == "repair").shift(fill_value=False).cast(int)).cum_sum()
    for when in (pl.Series(working_days), pl.Series(uneven), dates(slow_repair)):
        assert transitions(ql.read_log(BARE.with_columns(date=when))) == linked(FULL)


@pytest.mark.parametrize("numbered", [False, True])
def test_a_next_state_under_another_title(numbered):
    codes = pl.col("state", "next_state").replace_strict({"new": 0, "worn": 1, "broken": 2})
    full = FULL.with_columns(codes) if numbered else FULL
    frame = full.rename({"next_state": "new_state"})
    for table in (frame.drop("step"), shuffled(frame)):
        assert transitions(ql.read_log(table)) == transitions(full)
    with pytest.raises(ql.Error, match=r"'new_state' .*perhaps the next"):
        ql.read_log(shuffled(frame.drop("step")))
    before = frame.with_columns(new_state=pl.col("state").shift().over("episode"))
    assert transitions(ql.read_log(before)) == linked(full)


def test_episodes_and_their_order_are_found_where_the_next_states_prove_them():
    frame = FULL.rename({"episode": "machine", "step": "week"}).with_columns(
        site=FULL["episode"] % 3
    )
    for table in (frame, frame.reverse(), shuffled(frame)):
        log = ql.read_log(table)
        assert len(log.source.episodes) == log.first.sum() == 40
        assert set(log.to_frame().filter(log.first)["state"]) == {"new"}


def letting():
    """Episodes in which a house is let until it is sold."""
    moves = {"rent": [(1, "own", 2)], "sell": [(1, "own", 10, True)]}
    mdp = ql.from_function(lambda _, action: moves[action], "own", ["rent", "sell"])
    frame = ql.rollout(mdp, episodes=60, seed=0, log=True).log.to_frame()
    return frame.drop("truncated", "probability")


@pytest.mark.parametrize("without", [[], ["next_state"], ["episode"]])
@pytest.mark.parametrize("title", ["is_done", "closed"])
def test_an_ending_under_another_title(without, title):
    frame = letting().rename({"terminated": title}).drop(without)
    with pytest.raises(ql.Error, match=f"'{title}' .*end an episode"):
        ql.read_log(frame)
    best = ql.solve(ql.from_log(frame, columns={"terminated": title}), discount=0.95)
    assert (best.action("own"), best.value("own")) == ("rent", pytest.approx(40))


@pytest.mark.parametrize("values", [(1, 0), (0.99, 0.0), ("open", "sold"), (None, "sold")])
def test_an_ending_in_other_terms(values):
    frame = letting()
    status = frame["terminated"].replace_strict(dict(zip((False, True), values, strict=True)))
    with pytest.raises(ql.Error, match=r"'status' .*end an episode"):
        ql.read_log(frame.drop("terminated").with_columns(status=status))


def scrapped():
    """Machines that end when they are replaced."""
    ends = pl.col("action") == "replace"
    return FULL.with_columns(ends=ends).filter((ends.cum_sum() - ends).over("episode") == 0)


def test_an_ending_that_was_joined_to_all_of_an_episodes_rows():
    frame = scrapped().with_columns(pl.col("ends").max().over("episode"))
    with pytest.raises(ql.Error, match="Yet its episode goes on"):
        ql.read_log(frame, columns={"terminated": "ends"})
    with pytest.raises(ql.Error, match=r"'ends' .*end an episode"):
        ql.read_log(
            frame.filter(pl.col("step") < 15).with_columns(
                ends=(pl.col("action") == "replace").max().over("episode")
            )
        )


def test_an_episode_may_start_afresh_after_an_ending():
    log = ql.read_log(FULL.with_columns(terminated=pl.col("action") == "replace"))
    assert log.terminated.sum() == len(FULL.filter(action="replace"))


def test_a_cut_off_under_another_title():
    frame = FULL.with_columns(done=pl.col("step") == 39, over=pl.col("step") == 39)
    with pytest.raises(ql.Error, match=r"'over' .*only cut off"):
        ql.read_log(frame)
    assert not ql.read_log(frame, columns={"truncated": "over"}).terminated.any()


def test_a_rare_spelling_is_read_as_the_usual_one():
    frame = replaced(FULL, "state", [0], "New")
    frame = replaced(frame, "action", FULL["action"].eq("service").arg_true()[:2], "service.")
    frame = replaced(frame, "next_state", FULL["next_state"].eq("worn").arg_true()[:1], "WORN*")
    log = ql.read_log(frame)
    assert transitions(log) == transitions(FULL)
    assert "'New' as 'new'" in str(ql.from_log(log))
    assert "New" in ql.read_log(frame, exact_names=True).spaces.states


@pytest.mark.parametrize("blank", ["NA", "N/A", "null", "NaN", "None", "-", "?"])
def test_a_placeholder_for_the_last_next_state_is_a_blank(blank):
    frame = replaced(FULL, "next_state", FULL["step"].eq(39).arg_true(), blank)
    assert transitions(ql.read_log(frame)) == linked(FULL)


WORN = FULL["state"].eq("worn").arg_true()


@pytest.mark.parametrize(
    ("column", "rows", "cell", "message"),
    [
        ("state", WORN[:1], "wron", "Did you mean 'worn'"),
        ("state", WORN[:30], "wormn", "Did you mean 'worn'"),
        ("action", [0], "rum", "Did you mean 'run'"),
        ("action", [0], "run (late)", "Did you mean 'run'"),
        ("next_state", [0], "brokn", "Did you mean 'broken'"),
        ("state", WORN[::2], "Worn", "Spell them one way"),
        ("state", [7], "NA", "If the state is missing"),
        ("state", np.flatnonzero(RNG.random(1600) < 0.25), "#N/A", "If the state is missing"),
        ("state", np.flatnonzero(RNG.random(1600) < 0.05), "unknown", "If the state is missing"),
        ("state", [7, 90], "#VALUE!", "If the state is missing"),
        ("state", [7, 90], "999", "The other states are words"),
        ("action", [7, 90], "NULL", "If the action is missing"),
        ("next_state", FULL["step"].eq(39).arg_true(), "END", "leave it blank"),
    ],
)
def test_a_name_that_may_be_a_slip_is_refused(column, rows, cell, message):
    with pytest.raises(ql.Error, match=f"'{column}' holds '.*{message}"):
        ql.read_log(replaced(FULL, column, rows, cell))


@pytest.mark.parametrize(("column", "cell"), [("state", -999), ("next_state", -1), ("state", "x")])
def test_a_placeholder_among_numbers_is_refused(column, cell):
    codes = pl.col("state", "next_state").replace_strict({"new": 0, "worn": 1, "broken": 2})
    rows = [5] if column == "state" else FULL["step"].eq(39).arg_true()
    with pytest.raises(ql.Error, match=f"holds '{cell}'"):
        ql.read_log(replaced(FULL.with_columns(codes), column, rows, str(cell)))


@pytest.mark.parametrize(
    "names",
    [
        {"worn": "NA", "run": "none"},
        {"new": "none", "run": "-", "broken": "unknown"},
        {"worn": "fair", "broken": "fail"},
        {"new": "AA", "worn": "Aa", "broken": "aa"},
        {"new": "A+", "worn": "A", "broken": "A-"},
        {"new": "BBB+", "worn": "BBB", "broken": "BBB-"},
        {"new": "<5", "worn": "5", "broken": ">5"},
    ],
)
def test_true_names_stay_however_they_look(names):
    frame = FULL.with_columns(pl.col("state", "action", "next_state").replace(names))
    assert transitions(ql.read_log(frame)) == transitions(frame)


def test_names_left_blank_because_they_repeat():
    def once(column):
        same = (pl.col(column) == pl.col(column).shift()) & (pl.col("step") > 0)
        return pl.when(same).then(None).otherwise(column).alias(column)

    frame = FULL.with_columns(once("episode"), once("state"))
    assert transitions(ql.read_log(frame)) == transitions(FULL)


def test_thousands_and_totals_in_a_logs_file(tmp_path):
    text = FULL.write_csv()
    (tmp_path / "log.csv").write_text(f"{text}Total,,,,{FULL['cost'].sum()},\n")
    assert transitions(ql.read_log(tmp_path / "log.csv")) == transitions(FULL)
    (tmp_path / "log.csv").write_text(text.replace(",300.0,", ",1.500,").replace(".0,", ","))
    with pytest.raises(ql.Error, match="for thousands"):
        ql.read_log(tmp_path / "log.csv")


def test_a_short_year_that_may_come_first_is_refused():
    months = pl.Series([f"{20 + n // 12}/{n % 12 + 1:02}/15" for n in FULL["step"]])
    with pytest.raises(ql.Error, match="year may come first or last"):
        ql.read_log(BARE.with_columns(date=months))


def test_weeks_that_were_sorted_as_text():
    frame = BARE.with_columns(visit="Week " + (FULL["step"] + 1).cast(pl.String))
    frame = frame.sort("episode", "visit")
    with pytest.raises(ql.Error, match=r"'visit' .*count of the steps"):
        ql.read_log(frame)
    assert transitions(ql.read_log(frame, columns={"step": "visit"})) == linked(FULL)


def test_weeks_that_start_again_need_their_year():
    weeks = FULL["step"] + 30
    frame = BARE.with_columns(week=weeks % 52 + 1, year=2023 + weeks // 52)
    with pytest.raises(ql.Error, match=r"'year' .*Name all that do"):
        ql.read_log(shuffled(frame), columns={"step": "week"})
    log = ql.read_log(shuffled(frame), columns={"step": ["year", "week"]})
    assert transitions(log) == linked(FULL)


@pytest.mark.parametrize("by", ["cost", "state", "action", None])
def test_rows_whose_order_was_lost(by):
    with pytest.raises(ql.Error, match=f"sorted by the column '{by}'" if by else "shuffled"):
        ql.read_log(BARE.sort(by, maintain_order=True) if by else shuffled(BARE))


def test_states_that_were_sorted_within_each_episode():
    with pytest.raises(ql.Error, match="sorted by the column 'state'"):
        ql.read_log(BARE.sort("episode", "state"))
    grades = pl.DataFrame({"episode": np.repeat(range(9), 6), "state": [*"AABBCC"] * 9})
    assert len(ql.read_log(grades.with_columns(action=pl.lit("run"), cost=1))) == 54


def test_episodes_may_take_turns_in_any_way():
    times = RNG.exponential(size=(40, 40)).cumsum(axis=1).ravel()
    assert transitions(ql.read_log(BARE[np.argsort(times)])) == linked(FULL)


def test_a_step_that_counts_down():
    with pytest.raises(ql.Error, match="newest first, going by the column 'step'"):
        ql.read_log(BARE.with_columns(step=39 - FULL["step"]))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_running_total_is_no_order(sign):
    frame = BARE.with_columns(cost=pl.col("cost") + 10)
    total = frame.with_columns(total=sign * pl.col("cost").cum_sum().over("episode"))
    assert transitions(ql.read_log(total)) == transitions(ql.read_log(frame))


@pytest.mark.parametrize("rows", [20, len(FULL)])
def test_a_state_that_is_the_result_of_its_action(rows):
    frame = FULL.head(rows).rename({"state": "before", "next_state": "state"})
    with pytest.raises(ql.Error, match="name that column as next_state"):
        ql.read_log(frame)
    log = ql.read_log(frame, columns={"state": "before", "next_state": "state"})
    assert transitions(log) == transitions(FULL.head(rows))
    lagged = FULL.head(rows).with_columns(before=pl.col("state").shift().over("episode"))
    assert transitions(ql.read_log(lagged.drop("next_state"))) == linked(FULL.head(rows))


def test_a_destination_titled_to_is_no_next_state():
    frame = BARE.with_columns(to=RNG.choice(["Leeds", "York"], len(BARE)))
    with pytest.raises(ql.Error, match=r"'to' .*No row's state is among those"):
        ql.read_log(frame)
    assert transitions(ql.read_log(frame, ignore="to")) == linked(FULL)


@pytest.mark.parametrize(("groups", "title"), [(["site"], "Anzahl"), (["site", "half"], "count")])
def test_a_tally_by_further_columns(groups, title):
    frame = FULL.with_columns(site=pl.col("episode") % 3, half=pl.col("step") // 20)
    keys = [*groups, "state", "action", "next_state", "cost"]
    with pytest.raises(ql.Error, match=f"'{title}' may say how often"):
        ql.read_log(frame.group_by(keys).len(title).sort(keys))


@pytest.mark.parametrize("mark", [-999, 99999])
def test_a_placeholder_among_the_costs(mark):
    def marked(rows):
        return FULL.with_columns(cost=pl.when(rows).then(mark).otherwise("cost"))

    frame = marked(pl.int_range(pl.len()) % 70 == 9)
    with pytest.raises(ql.Error, match="If the cost is missing there"):
        ql.read_log(frame)
    assert transitions(ql.read_log(frame, exact_names=True)) == transitions(frame)
    penalised = marked(pl.col("next_state") == "broken")
    assert transitions(ql.read_log(penalised)) == transitions(penalised)


def retired():
    """A fleet in which each machine is scrapped at its first replacement."""
    ends = pl.col("action") == "replace"
    frame = FULL.filter((ends.cum_sum() - ends).over("episode") == 0)
    return frame.with_columns(terminated=ends)


def test_a_second_kind_of_ending():
    frame, odd = retired(), pl.col("episode") % 2 == 1
    two = frame.with_columns(
        sold=pl.col("terminated") & odd, terminated=pl.col("terminated") & ~odd
    )
    with pytest.raises(ql.Error, match=r"'sold' .*add a column 'terminated'"):
        ql.read_log(two)
    last = pl.col("step") == pl.col("step").max().over("episode")
    harmless = frame.with_columns(is_last=last, out_of_time=last & ~pl.col("terminated"))
    assert ql.read_log(harmless).terminated.sum() == frame["terminated"].sum()


@pytest.mark.parametrize("words", [("scrapped", "active"), (-1, 0), (0, 1)])
def test_endings_in_a_log_with_no_episodes(words):
    frame = retired().filter(pl.col("terminated").any().over("episode")).drop("episode", "step")
    ends = frame["terminated"].to_numpy()
    frame = frame.drop("terminated").with_columns(
        status=np.where(ends, *words), next_state=np.where(ends, "broken", frame["next_state"])
    )
    with pytest.raises(ql.Error, match=r"'status' .*add a column 'terminated'"):
        ql.read_log(frame)


def test_a_colour_code_is_no_part_of_a_name():
    frame = replaced(FULL, "action", [0], "\x1b[32mrun\x1b[0m")
    assert transitions(ql.read_log(frame)) == transitions(FULL)


def test_close_times_are_no_running_total_of_small_rewards():
    seconds = pl.Series(RNG.integers(1, 60, len(FULL))).cum_sum()
    small = pl.col("cost") / 1e6
    frame = BARE.with_columns(small, when=pl.from_epoch(seconds))
    assert transitions(ql.read_log(frame.reverse())) == linked(FULL.with_columns(small))


def test_dates_that_cannot_be_read_get_each_remedy_once():
    frame = replaced(BARE.with_columns(when=WEEKS), "when", [5], "soon")
    with pytest.raises(ql.Error, match="holds dates") as raised:
        ql.read_log(frame)
    assert str(raised.value).count("To set it aside") == 1
