"""From the command line's targets to cases."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.cases.paths import Found, files_not_read, find_cases, make_cases
from harness.cases.suite import PATH_CONFIGS, SUITE_FILE, Suite, check_spelling, read_suite, suite_folders
from harness.core.case import Case, Tolerance
from harness.core.errors import UsageError
from harness.core.format import formats
from harness.core.options import ORIGINAL, VARIANTS, CaseOptions
from harness.core.results import RESULTS_FILE
from harness.core.schema import suggest


@dataclass(frozen=True)
class Selection:
    """The chosen cases of one suite, or with an empty `suite` those given as paths."""

    suite: str
    cases: list[Case]
    default_configs: list[str]
    xfail_dir: Path | None  # holds <suite>/<config>.toml
    rules: list[str]
    whole: tuple[str, ...] = ()  # every case whose id (less the suite) starts with one of these is here
    remarks: Sequence[str] = ()  # on files and settings that have no effect


class _Settings(dict[str, str]):
    """Remembers which keys a source has asked for."""

    def __init__(self, given: dict[str, str]) -> None:
        super().__init__(given)
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> str:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)


def discover(targets: Sequence[str], options: CaseOptions | None = None) -> list[Selection]:
    """The cases that the targets name, by suite.

    A target is a path, a suite's name or folder, a case id, `SUITE_FOLDER::CASE_ID` or `FILE.py::NAME`.
    """
    options = options or CaseOptions()
    options.check()
    settings = _Settings(options.settings)
    options = replace(options, settings=settings)
    named = suite_folders()
    if not targets:
        raise UsageError(f"name a suite or a path to run; the suites are {', '.join(sorted(named))}")
    wanted: dict[Path, list[str]] = {}  # a suite's folder to ids in it; an empty id is the whole suite
    paths: dict[Path, Found] = {}
    picked: dict[Path, set[str]] = {}  # a path to names in it; an empty name is all of it
    folders_named: list[str] = []
    for target in map(str, targets):
        file, _, name = target.rpartition("::")
        target, name = (file, name) if file.endswith(".py") and os.path.isfile(file) else (target, "")
        path = Path(os.path.abspath(target))
        if folders := _suites_at(path):
            for folder in folders:
                wanted.setdefault(folder.resolve(), []).append("")
        elif target and os.path.exists(path) and (found := find_cases(path, path.parent)):
            folders_named += [f"{path.name}/"] if path.is_dir() else []
            for each in found:
                paths[each.path] = each
                picked.setdefault(each.path, set()).add(name)
        else:
            folder, case_id = _suite_and_id(target, named)
            wanted.setdefault(folder.resolve(), []).append(case_id)

    selections = [_select(read_suite(folder), ids, options, named) for folder, ids in wanted.items()]
    names = [selection.suite for selection in selections]
    if clash := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"two suites are called '{clash}'; give one another `name` in its {SUITE_FILE}")
    if paths:
        whole = () if options.sample else tuple(folders_named)
        remarks = [*files_not_read(paths), *_suites_passed_over(paths, targets)]
        selections.append(replace(_select_paths(paths, picked, options), whole=whole, remarks=remarks))
    idle = [f"--set {key} has no effect on these cases." for key in settings if key not in settings.read]
    variants = {case.variant or ORIGINAL for selection in selections for case in selection.cases}
    if variants and not options.sample:
        idle += [
            f"--variant {name} fits no case."
            for name in options.variants
            if name not in {*variants, "dtypes"}
        ]
    return [replace(each, remarks=[*each.remarks, *idle]) for each in selections]


def _suites_passed_over(paths: Iterable[Path], targets: Sequence[str]) -> list[str]:
    """Remarks on suites below a plain folder, whose files are taken without their settings."""
    roots = {Path(os.path.abspath(target)) for target in targets}
    above = {folder for path in paths if path not in roots for folder in path.parents}
    files = (folder / SUITE_FILE for folder in above if roots.intersection(folder.parents))
    return [
        f"{file} is not read; to run the suite, name its folder." for file in sorted(files) if file.is_file()
    ]


def _suites_at(path: Path) -> list[Path]:
    """The suite that a path is, or the suites in a `suites` folder."""
    check_spelling(path)
    if path.name == SUITE_FILE and os.path.isfile(path):
        return [path.parent]
    if os.path.isfile(path / SUITE_FILE):
        return [path]
    return [file.parent for file in sorted(path.glob(f"*/{SUITE_FILE}"))] if path.name == "suites" else []


def _suite_and_id(target: str, named: dict[str, Path]) -> tuple[Path, str]:
    folder, separator, case_id = target.rpartition("::")
    if separator and os.path.isfile(Path(folder, SUITE_FILE)):
        return Path(folder), case_id
    name, _, rest = target.rstrip("/").partition("/")
    if name in named and not os.path.isfile(target):
        return named[name], f"{name}/{rest}" if rest else ""
    kinds = ", ".join(suffix for format in formats() for suffix in format.suffixes)
    if os.path.isfile(Path(target, RESULTS_FILE)):
        raise UsageError(
            f"{target} is the output folder of a run, and holds no cases. "
            f"To run its failures again, give --failed-in {target}"
        )
    check_spelling(Path("suites", name))
    if os.path.isdir(target):
        raise UsageError(f"{target}: holds no cases (case folders, or files ending in {kinds})")
    if os.path.exists(target):
        raise UsageError(f"{target}: not a kind of file that can be run ({kinds})")
    parent = Path(target).parent
    siblings = [str(entry) for entry in parent.glob("*")] if os.path.isdir(parent) else []
    hint = suggest(name, named) or suggest(target, siblings) or f"; the suites are {', '.join(sorted(named))}"
    raise UsageError(f"{target}: no such suite, file or folder{hint}")


def _select(suite: Suite, ids: list[str], options: CaseOptions, named: dict[str, Path]) -> Selection:
    originals = suite.cases(options)
    by_id = {case.id: case for case in originals}
    chosen: dict[str, Case] = {}
    for case_id in ids:
        cases = _by_id(suite, by_id, case_id, options) if case_id else _vary(originals, options)
        chosen.update((case.id, case) for case in cases)
    by_name = suite.name in named and named[suite.name].resolve() == suite.folder
    cases = [
        replace(
            case,
            tolerance=_tolerance(options, suite.tolerance_for(case.id) or case.tolerance),
            target=case.id if by_name else f"{suite.folder}::{case.id}",
            standalone="" if by_name and suite.built_in else case.standalone or f"{suite.folder}::{case.id}",
        )
        for case in _sample(list(chosen.values()), options.sample)
    ]
    # Settings choose the cases that a source gives.
    whole = ("",) if "" in ids and not (options.sample or options.settings) else ()
    remarks = suite.idle_settings([*originals, *cases]) if whole else []
    files = {Path(case.standalone) for case in originals if case.standalone}
    remarks += files_not_read(files)
    return Selection(suite.name, cases, suite.default_configs, suite.xfail_dir, suite.rules, whole, remarks)


def _select_paths(paths: dict[Path, Found], picked: dict[Path, set[str]], options: CaseOptions) -> Selection:
    cases = make_cases(list(paths.values()), options)
    held: dict[str, set[str]] = {}  # by file, the names of its cases
    for case in cases:
        file, _, name = case.target.rpartition("::")
        held.setdefault(file, set()).add(name)
    others: set[str] = set()
    for path, names in picked.items():
        # With no case known, the file reports its own fault.
        if "" not in names and (known := held.get(str(path))):
            if missing := sorted(names - known):
                raise UsageError(f"{path} has no case '{missing[0]}'{suggest(missing[0], sorted(known))}")
            others |= {f"{path}::{name}" for name in known - names}
    cases = [case for case in cases if case.target not in others]
    cases = [replace(case, tolerance=_tolerance(options, case.tolerance)) for case in cases]
    return Selection("", _sample(_vary(cases, options), options.sample), list(PATH_CONFIGS), None, [])


def _by_id(suite: Suite, originals: dict[str, Case], case_id: str, options: CaseOptions) -> list[Case]:
    """The case with this id, or else those whose ids start with it. The id may name a variant."""
    rest = case_id.removeprefix(f"{suite.name}/")
    variant, _, name = rest.partition("/")
    attempts = [(rest, options)]
    if variant in VARIANTS:
        attempts.append((name, replace(options, variants=(variant,))))
    for relative, with_variants in attempts:
        full = f"{suite.name}/{relative}".rstrip("/")
        below = (case for case in originals.values() if case.id.startswith(f"{full}/"))
        found = [originals[full]] if full in originals else list(below)
        if found:
            varied = [case for case in found if case.variant] or _vary(found, with_variants)
            if not varied:
                raise UsageError(f"{full} has no variant {' or '.join(with_variants.variants)}")
            return varied
    hint = suggest(attempts[-1][0], [each.partition("/")[2] for each in originals])
    raise UsageError(f"the suite {suite.name} has no case '{rest}'{hint}")


def _vary(cases: list[Case], options: CaseOptions) -> list[Case]:
    if not options.variants:
        return cases
    variants = options.variant_names()
    varied = [case for case in cases if case.variant or ORIGINAL in variants]
    for variant in variants:
        if variant != ORIGINAL:
            varied += [
                _variant(case, variant) for case in cases if not case.variant and case.has_variant(variant)
            ]
    return varied


def _variant(case: Case, variant: str) -> Case:
    prefix = f"{case.suite}/" if case.suite else ""
    return replace(case, id=f"{prefix}{variant}/{case.id.removeprefix(prefix)}", variant=variant)


def _tolerance(options: CaseOptions, otherwise: Tolerance | None) -> Tolerance | None:
    if options.rtol is None and options.atol is None:
        return otherwise
    return Tolerance(options.rtol, options.atol, "given on the command line")


def _sample(cases: list[Case], size: int | None) -> list[Case]:
    """A fixed sample, chosen by a hash of the id, so that a new case displaces at most one other."""
    if size is None:
        return cases
    ranked = sorted((case.id for case in cases), key=lambda text: hashlib.sha256(os.fsencode(text)).digest())
    kept = set(ranked[:size])
    return [case for case in cases if case.id in kept]
