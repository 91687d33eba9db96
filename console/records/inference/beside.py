"""Finding a failure that a document states beside its list of runs, as in `{"status": "failed", "runs": [...]}`."""

from console.model.fields import UnplacedField
from console.model.records import FAILURES, Outcome, Run
from console.records.faults import abbreviate
from console.records.field_mapping import FieldMapping
from console.records.hints import advise_setting
from console.records.inference.names import hints_along, hints_in
from console.records.inference.questions import ignoring
from console.records.inference.sample import dotted
from console.records.inference.signs import Sign, signs_in, strongest
from console.records.rows import Address
from console.records.values import Record, as_count, value_at

_NAMES_A_SUMMARY = frozenset({"status", "result", "last", "message"})


def fields_beside(document: object, address: Address) -> Record:
    """Return the plain values and the summaries that are in the objects around the records at an address."""
    fields: Record = {}
    node = document
    for step in address:
        if not isinstance(node, dict):
            break
        fields |= {str(key): value for key, value in node.items() if key != step and _may_report(str(key), value)}
        node = node[step]
    return fields


def _may_report(key: str, value: object) -> bool:
    """Return whether a member may say how the last run went. A list or another object may be history, or another's."""
    if isinstance(value, dict):
        return not hints_in(key).isdisjoint(_NAMES_A_SUMMARY)
    return not isinstance(value, list)


def failure_beside(fields: Record, mapping: FieldMapping, last_run: Run | None) -> tuple[UnplacedField, str] | None:
    """Return the field that states a failure which the last run does not show, and a problem about it. Else None."""
    if not fields or last_run is None or last_run.outcome in (*FAILURES, Outcome.RUNNING):
        return None
    signs = signs_in(fields, mapping.fields_for(()), mapping, last_run.time, has_success=True)
    signs = [sign for sign in signs if _name_of(sign) not in mapping.settings.ignore and not _is_a_total(sign, fields)]
    sign = strongest(signs, has_success=True)
    if sign is None:
        return None
    name, said = _name_of(sign), abbreviate(value_at(fields, sign.column))
    problem = (
        f'it has {abbreviate(dotted(sign.column))} = "{said}" beside its runs, though the last shows no failure;'
        f" a later run may have failed. If that field does not matter, say so {advise_setting('ignore', [name])}"
    )
    return UnplacedField(name, "result", (said,), (ignoring(name),)), problem


def _name_of(sign: Sign) -> str:
    """Spell a field for `ignore`. The leading dot tells it from the field of that name in each run."""
    return f".{dotted(sign.column)}"


def _is_a_total(sign: Sign, fields: Record) -> bool:
    """Return whether a sign is a count of errors, which beside a list of runs is of them all."""
    hints, value = hints_along(sign.column), value_at(fields, sign.column)
    is_a_count = not isinstance(value, bool) and as_count(value) is not None
    return is_a_count and "error" in hints and hints.isdisjoint(("streak", "last"))
