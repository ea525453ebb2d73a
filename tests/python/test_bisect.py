"""Delete guards at chosen sites, and `functrace bisect`."""

import re

import pytest
from conftest import marks


def bisect(product, scenario, twin, *flags):
    return product("bisect", *flags, "--", product.program("early_free"), scenario, twin)


def found(product, scenario):
    result = product.json(
        "bisect", "--", "sh", "-c", f'"$0" {scenario} faulty', product.program("early_free")
    )
    frees = {marks(site["stacks"]["freed"])[0] for site in result["sites"]}
    assert len(frees) == len(result["sites"]) and result["runs"] < 40
    return frees, [guard["memory"] for guard in result["guards"]]


@pytest.mark.parametrize(
    ("scenario", "frees", "memory"),
    [
        ("one_site", {"early"}, "host"),
        ("two_sites", {"early", "closed_early"}, "host"),
        ("on_the_device", {"early"}, "device"),
    ],
)
def test_it_finds_the_early_frees(product, scenario, frees, memory):
    assert found(product, scenario) == (frees, [memory])


def test_the_text_gives_the_line_and_a_setting_that_works(product):
    result = bisect(product, "one_site", "faulty")
    assert result.status == 0 and "/* @early */" in result.out and '"batch"' in result.out
    setting = dict(re.findall(r"(FUNCTRACE_\w+)=(\S+)", result.out))
    assert product.alone("early_free", "one_site", "faulty").status == 1
    assert product.alone("early_free", "one_site", "faulty", **setting).status == 0


@pytest.mark.parametrize(
    ("scenario", "twin", "reason"),
    [("one_site", "correct", "does not fail"), ("another_cause", "faulty", "not the cause")],
)
def test_it_says_when_there_is_nothing_to_find(product, scenario, twin, reason):
    result = bisect(product, scenario, twin, "--repeat", 2)
    assert (result.status, result.out) == (125, "") and reason in result.err


@pytest.mark.parametrize(
    ("sites", "status"), [("x, ^drop_batch$", 0), ("innocent_frees", 1), ("0x9-0x1", 125)]
)
def test_sites_by_pattern(product, sites, status):
    result = product.alone("early_free", "one_site", "faulty", FUNCTRACE_DELETE_SITES=sites)
    assert result.status == status


def test_a_command_that_passes_by_chance_gets_no_answer(product):
    """It fails on runs 1 and 4 and from run 12 on, whatever the guards."""
    script = (
        'echo >>runs; "$0" one_site correct; n=$(wc -l <runs); [ $n != 1 -a $n != 4 -a $n -lt 12 ]'
    )
    result = product("bisect", "--", "sh", "-c", script, product.program("early_free"))
    assert (result.status, result.out) == (125, "") and "confirming" in result.err
