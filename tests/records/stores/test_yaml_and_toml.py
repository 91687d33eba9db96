"""Reading YAML and TOML."""

import pytest

from tests.records.samples import at, outcomes, read_entries, read_runs, refusal, statuses

LEDGERS = {
    "list.yaml": f"- started_at: {at(0)}\n  status: ok\n- {{started_at: '{at(5)}', status: failed}}\n",
    "documents.yml": f"---\nts: {at(0)}\nok: true\n---\nts: {at(5)}\nok: false\n---\n",
    "merged.yaml": f"base: &base\n  exit_code: 0\nruns:\n- {{<<: *base, ts: '{at(0)}'}}\n- {{exit_code: 2, <<: *base, ts: '{at(5)}'}}\n",
    "windows.yaml": f"\ufeff# runs\r\nruns:\r\n  - ts: {at(0)}\r\n    status: OK\r\n  - ts: {at(5)}\r\n    status: Failed",
    "tables.toml": f'[[runs]]\nstarted_at = {at(0)}\nstatus = "ok"\n[[runs]]\nstarted_at = {at(5)}\nstatus = "failed"\n',
    "keyed.toml": "\ufeff[a]\ndate = 2027-01-04\ntime = 08:00:00\nrc = 0\n[b]\ndate = 2027-01-04\ntime = 08:05:00\nrc = 1\n",
}


@pytest.mark.parametrize("name", LEDGERS)
def test_a_ledger_is_read(tmp_path, name):
    (tmp_path / name).write_bytes(LEDGERS[name].encode())
    assert outcomes(read_runs(tmp_path / name)) == [(0, "ok"), (5, "failed")]


def test_yaml_does_not_turn_ids_into_numbers_or_booleans(tmp_path):
    ids = ["007", "no", "12:30", "1.10", "1e3", "7"]
    (tmp_path / "q.yaml").write_text("".join(f"- id: {id}\n  status: pending\n" for id in ids))
    assert statuses(read_entries(tmp_path / "q.yaml")) == [(id, "pending") for id in ids]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("q.yaml", "a: done\na: processing\n", 'the key "a" is there twice, near line 2'),
        ("q.yaml", "- id: a\n status: [\n", "is not YAML"),
        ("q.yaml", "", "is empty"),
        ("q.yaml", "[" * 100_000, "nest"),
        ("q.yaml", BOMB, "more than 8,000,000 values"),
        ("q.yaml", "a: \x01\n", "is not YAML"),
        ("q.toml", "a = \n", "is not TOML"),
        ("q.toml", "", "is empty"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, text, problem):
    (tmp_path / name).write_text(text)
    assert problem in refusal(read_entries(tmp_path / name))
