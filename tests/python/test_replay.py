import json
import re
import resource

import numpy as np
import pytest
from conftest import DEVICES


def plugin(product):
    return product.program("libplugin_suspects.so")


def saved(product):
    return sorted((product.folder / "saved").glob("*"))


def save(product, scenario, *flags, **options):
    flags = ("--reproducers", "saved", *flags)
    return product.run("saved_calls", scenario, "faulty", plugin(product), flags=flags, **options)


def alone(product, scenario, **env):
    return product.alone("saved_calls", scenario, "faulty", plugin(product), **env)


def replay(product, *flags, **env):
    (folder,) = saved(product)
    path = product.folder / "replay.json"
    result = product("replay", "--json", path, *flags, folder, plugin(product), env=env)
    result.report = json.loads(path.read_text()) if path.exists() else None
    return result


def essence(finding):
    """All but the ids and the stacks, which differ between processes."""
    message = re.sub(r"array \d+", "array", finding["message"])
    fields = ("kind", "severity", "op", "operand", "element", "label", "bytes")
    return message, {field: finding.get(field) for field in fields}


@DEVICES
@pytest.mark.parametrize(
    ("scenario", "kind"),
    [
        ("mutates", "input-mutated"),
        ("mutates_wrapped", "input-mutated"),
        ("mutates_constant", "input-mutated"),
        ("overruns", "out-of-bounds"),
        ("strays", "out-of-bounds"),
        ("stops_short", "unwritten-output"),
        ("reads_unwritten", "uninitialized-read"),
        ("overlaps", "overlap"),
        ("wraps_overlap", "overlap"),
        ("wrap_overlaps_buffer", "overlap"),
        ("makes_infinity", "non-finite"),
        ("crashes", "crash"),
    ],
)
def test_a_replay_has_the_same_finding(product, scenario, kind, on):
    plain = product.run("saved_calls", scenario, "faulty", plugin(product), DEVICE=on)
    original = save(product, scenario, DEVICE=on)
    assert original.kinds == [kind], original.err
    assert (original.status, essence(*original.findings)) == (
        plain.status,
        essence(*plain.findings),
    )
    assert f"functrace replay {saved(product)[0]}\n" in original.err
    assert json.loads((saved(product)[0] / "call.json").read_text())["device"] == on
    again = replay(product)
    assert (again.status, again.kinds) == (0 if kind == "non-finite" else 23, [kind]), again.err
    assert essence(*again.findings) == essence(*original.findings)
    assert kind in again.err


@DEVICES
@pytest.mark.parametrize("level", ["off", "full"])
@pytest.mark.parametrize(
    ("scenario", "call"),
    [
        ("accumulates", "Accumulate:2"),
        ("echoes", '../"echo"\n\udcff:1'),
        ("sums_a_batch", "sum:1"),
        ("is_empty", "add:1"),
    ],
)
def test_a_correct_call_replays_clean_with_the_same_output(product, scenario, call, level, on):
    env = {"FUNCTRACE": level, "DEVICE": on}
    original = alone(
        product, scenario, FUNCTRACE_REPRODUCERS="saved", FUNCTRACE_REPRODUCE_CALL=call, **env
    )
    assert (original.status, original.out) == (0, alone(product, scenario, **env).out), original.err
    assert sum(file.stat().st_size for file in saved(product)[0].iterdir()) < 140_000
    again = replay(product)
    again.assert_clean()
    assert again.out == original.out != ""


def test_outputs_can_be_kept(product):
    save(product, "sums_a_batch", "--reproduce-call", "sum:1").assert_clean()
    assert replay(product, "-o", "sum.npy").out == ""
    expected = np.arange(400_001, 400_013).reshape(3, 4).sum(axis=0)
    assert np.array_equal(np.load(product.folder / "sum.npy"), expected)
    assert replay(product, "-o", "a.npy", "-o", "b.npy").status == 2


def test_the_gaps_of_a_wrap_are_not_saved(product):
    original = save(product, "wraps_around_a_hole", "--reproduce-call", "exp:1")
    original.assert_clean()
    data = np.fromfile(saved(product)[0] / "0.data", np.float32)
    assert list(data[data != 0]) == [1, 2]
    assert replay(product).out == original.out


@DEVICES
def test_looking_at_calls_changes_no_totals(product, on):
    def totals(result):
        fields = ("arrays_created", "ops_run", "peak_bytes", "uploads", "downloads")
        return result.out, [result.report["processes"][0].get(field) for field in fields]

    plain = product.run("saved_calls", "accumulates", "faulty", plugin(product), DEVICE=on)
    assert totals(save(product, "accumulates", DEVICE=on)) == totals(plain)
    assert saved(product) == []


def test_a_site_is_saved_once_and_privately(product):
    assert save(product, "repeats").only("input-mutated")["count"] == 5
    (folder,) = saved(product)
    assert [path.stat().st_mode & 0o77 for path in (folder, *folder.iterdir())] == [0, 0, 0]


def test_there_is_a_limit(product):
    assert save(product, "many_sites").err.count("the limit is 32") == 1
    assert len(saved(product)) == 32


def test_a_folder_is_never_overwritten(product):
    script = 'mkdir -p saved/$$-1-clamp && exec "$@"'
    words = (product.program("saved_calls"), "mutates", "faulty", plugin(product))
    product("run", "--reproducers", "saved", "--", "sh", "-c", script, "sh", *words)
    assert [len(list(folder.iterdir())) for folder in saved(product)] == [0, 2]


@pytest.mark.parametrize("scenario", ["mutates", "overruns", "overlaps"])
def test_a_call_is_saved_before_a_halt(product, scenario):
    assert save(product, scenario, "--halt", "1").status == 134
    assert replay(product).status == 23


def test_a_suppressed_finding_is_not_saved(product):
    (product.folder / "known").write_text("input-mutated:clamp")
    assert save(product, "mutates", "--suppressions", "known").status == 0
    assert saved(product) == []


def test_a_failure_to_save_is_told(product):
    (product.folder / "saved").write_text("")
    result = save(product, "mutates")
    result.only("input-mutated")
    assert re.search("cannot save the call of op clamp in .*: Not a directory", result.err)


def test_a_limit_on_file_size_is_not_fatal(product):
    result = product.execute(
        *(product.program("saved_calls"), "sums_a_batch", "faulty", plugin(product)),
        env={"FUNCTRACE_REPRODUCERS": "saved", "FUNCTRACE_REPRODUCE_CALL": "sum:1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert (result.status, saved(product)) == (0, []) and "File too large" in result.err


@pytest.mark.parametrize("value", ["sum", "sum:", "sum:0", ":1", "sum:x"])
def test_a_bad_choice_of_call(product, value):
    result = alone(product, "is_empty", FUNCTRACE_REPRODUCE_CALL=value)
    assert result.status == 125 and "OP:N" in result.err


def test_the_level_can_be_chosen(product):
    save(product, "stops_short")
    replay(product, FUNCTRACE="check").assert_clean()
    assert replay(product, FUNCTRACE="off").status == 0
    assert replay(product, "--here").status == 23
    assert replay(product, FUNCTRACE_REPRODUCERS="saved").status == 23 and len(saved(product)) == 1


def test_a_missing_plugin_or_folder(product):
    save(product, "mutates")
    folder = saved(product)[0]
    for words, cause in [
        ((), "Usage"),
        ((folder,), "give the plugin that registers this op, which is not built in: clamp"),
        ((folder, "absent.so"), "cannot load the plugin absent.so: No such file"),
        ((folder, folder / "call.json"), "cannot load the plugin"),
        ((folder, product.program("libplugin_square.so")), "does not register op clamp"),
        (("absent",), "absent: No such file"),
        (("saved",), "saved: call.json: No such file"),
    ]:
        result = product("replay", *words)
        assert result.status == 2 and cause in result.err, result.err
        assert "no findings" not in result.err.lower()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"offset": 4', '"offset": 8', "part 1: its offset, shape and strides reach from byte 8"),
        ('"offset": 4', '"offset": 2', "not aligned for f32"),
        ('"offset": 4', '"offset": "4"', '"offset" must be an integer'),
        ('"strides": [2]', '"strides": [-2]', "outside the 32 bytes of its base"),
        ('"strides": [2]', '"strides": []', "differ in length"),
        ('"base": 0', '"base": 1', "an earlier part"),
        ('"saved": [0, 32]', '"saved": [8, 40]', "within its 32 bytes"),
        ('"f32"', '"float"', '"dtype" must be'),
        ('"label"', '"lable"', "lable"),
        ('"inputs": [1]', '"inputs": [2]', "input 0 must be"),
        ('"inputs": [1]', '"inputs": [1, 1]', "it takes 1 input, not 2"),
        ('"most"', '"least"', 'there is no attribute "least"'),
        ('"cpu"', '"tpu"', 'there is no device "tpu"'),
        ('"version": 1', '"version": 2', '"version" 1'),
        ("}]}", "", "call.json:1: "),
    ],
)
def test_a_bad_edit_is_named(product, old, new, cause):
    save(product, "mutates")
    path = saved(product)[0] / "call.json"
    text = json.dumps(json.loads(path.read_text()))
    assert old in text
    path.write_text(text.replace(old, new))
    result = replay(product)
    assert result.status == 2 and cause in result.err, result.err


def test_a_truncated_file_is_named(product):
    save(product, "mutates")
    (saved(product)[0] / "0.data").write_bytes(bytes(20))
    result = replay(product)
    assert result.status == 2 and "0.data has 20 bytes, but should have 32" in result.err


def test_an_edit_from_windows_is_fine(product):
    save(product, "mutates")
    path = saved(product)[0] / "call.json"
    path.write_text(path.read_text().replace("6.5", "8"), encoding="utf-8-sig", newline="\r\n")
    replay(product).assert_clean()


def test_the_log_has_attributes(product):
    def log(value):
        lines = alone(product, "echoes", FUNCTRACE_LOG=value).err.splitlines()
        return [line.split("] ", 1)[1] for line in lines]

    assert len(log("ops")) == 1
    begin, _, _, attributes = log("shapes")
    assert attributes == (
        f"attributes of op {begin.removeprefix('op-begin ')}: "
        "int=-7, real=-inf, bool=true, ints=[2, 3], dtype=bf16, none=unset"
    )
