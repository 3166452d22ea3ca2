"""``costbound monitor``."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
lazy import hashlib

lazy from filelock import FileLock

from costbound.cli import fit, options
from costbound.cli.sampling import SamplingArguments
from costbound.core.errors import InputError
from costbound.core.filesystem import translate_read_errors
from costbound.core.formatting import escape_control_characters
lazy from costbound.api.monitoring import Monitor
lazy from costbound.cli.context import CommandContext
lazy from costbound.core.names import normalize_name
lazy from costbound.rules.costs import Costs

EXAMPLE = (
    *fit.EXAMPLE,
    "costbound monitor demo/april.csv --label outcome \\",
    "  --policy demo/policy.json --state demo/watch.json",
)


def run_monitor(
    files: options.Paths,
    /,
    *,
    label: options.OptionalLabel = None,
    policy: str | None = None,
    actions: str | None = None,
    state: str | None = None,
    max_cost: float | None = None,
    alpha: float | None = None,
    batch_id: str | None = None,
    as_json: options.Json = False,
    sampling: SamplingArguments = SamplingArguments(),
    cost_options: options.CostOptions = options.CostOptions(),
    input_options: options.InputOptions = options.InputOptions(),
) -> int:
    """Count new rows, and exit 1 once the cost is shown to be too high.

    Without --label, exit 1 once the inputs are shown to differ from the certified rows.

    Parameters
    ----------
    policy
        A policy that fit saved.
    actions
        A column of the actions that a service took, to watch it through its retrainings. The
        costs come from --costs or --policy.
    state
        The file that carries the monitor from run to run.
    max_cost
        The threshold on the expected cost. The default is the policy's certified bound.
    alpha
        The probability of ever raising a false alarm. The default is 0.05.
    batch_id
        Identifies this batch, so that it counts once. The default is a file's hash and sheet.
    """

    context = CommandContext(
        files, input_options, inputs=[policy, cost_options.costs], outputs=[state]
    )
    loaded_policy = context.load_policy(policy, cost_options)
    if not (loaded_policy or actions):
        raise InputError("With --costs, give --actions COLUMN.")
    if actions and not label:
        raise InputError(
            "--actions needs --label. To watch the inputs without labels, give only --policy."
        )
    if not label and max_cost is not None:
        raise InputError("--max-cost needs --label: without labels nothing shows the cost.")
    costs = (
        loaded_policy.costs
        if loaded_policy
        else context.read_costs(cost_options, label, sampling=sampling, actions=actions)
    )
    certificate = loaded_policy.certificate if loaded_policy else None
    with _lock_state(state), context.start_execution():
        monitor = _resume_monitor(
            costs, certificate.upper if certificate else None, state, max_cost, alpha
        )
        if monitor.policy_identity not in (
            None,
            loaded_policy.identity if loaded_policy and not actions else None,
        ):
            raise InputError(
                f"{escape_control_characters(state)} was started with another policy. Keep that "
                "one, or start a new state file."
            )
        new_paths, skipped_names = _find_new_files(context, monitor, batch_id)
        if new_paths:
            # One export may be split into files by label or across a group, so they form one batch.
            paths = [path for _, path in new_paths]
            source = context.open_files(paths) if skipped_names else context.files
            keywords = sampling.to_keywords()
            if actions and label:
                if loaded_policy:
                    keywords = vars(loaded_policy.make_sampling_options(source, None, **keywords))
                monitor.update(actions, label, data=source, **keywords)
            elif loaded_policy:
                monitor.observe(loaded_policy, source, label, **keywords, **context.form)
            monitor.mark_seen(*(identity for identity, _ in new_paths))
        if state:
            monitor.save(state)

    lines = [("Skipped", f"{name} was counted before.") for name in skipped_names]
    lines += monitor.format_lines()
    if certificate and label and not actions and monitor.max_cost == certificate.upper:
        false_alarm_percent = (monitor.alpha + 1 - certificate.confidence) * 100
        explanation = (
            "This is the policy's certified bound; counting its own risk, false alarms have at "
            f"most a {false_alarm_percent:.6g}% chance."
        )
        lines.append(("Threshold", explanation))
    if not state:
        lines.append(
            ("Note", "Nothing was saved. Give --state FILE to resume from here next time.")
        )
    context.print_result(lines, monitor.to_dict() | {"skipped": skipped_names}, as_json=as_json)
    return int(monitor.alarm)


def _lock_state(state: str | None) -> AbstractContextManager[object]:
    """Without a lock, two concurrent runs would each overwrite the other's batch."""
    if not state:
        return nullcontext()
    return FileLock(Path(state).resolve().with_name(f".{Path(state).name}.lock"))


def _find_new_files(
    context: CommandContext, monitor: Monitor, batch_id: str | None
) -> tuple[list[tuple[str, Path]], list[str]]:
    """Return the batch id and path of each file to count, and the names of the others."""
    new_paths: list[tuple[str, Path]] = []
    skipped_names = []
    hashes = set()
    for name, path in context.files.input_files:
        identity = batch_id or _identify_file(name, path, context.files.sheet)
        if monitor.has_seen(identity) or identity in hashes:
            skipped_names.append(name)
            continue
        new_paths.append((identity, path))
        if not batch_id:
            hashes.add(identity)
    return new_paths, skipped_names


def _identify_file(name: str, path: Path, sheet: str | None) -> str:
    with translate_read_errors(name), path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    return digest if sheet is None else f"{digest}:{normalize_name(sheet)}"


def _resume_monitor(
    costs: Costs,
    certified_bound: float | None,
    state: str | None,
    max_cost: float | None,
    alpha: float | None,
) -> Monitor:
    if state is None or not Path(state).exists():
        max_cost = certified_bound if max_cost is None else max_cost
        if max_cost is None:
            raise InputError("Give --max-cost: without --policy there is no certified bound.")
        return Monitor(costs, max_cost, 0.05 if alpha is None else alpha)
    monitor = Monitor.load(state)
    if (
        max_cost not in (None, monitor.max_cost)
        or alpha not in (None, monitor.alpha)
        or monitor.costs != costs
    ):
        raise InputError(
            f"{escape_control_characters(state)} was started with another cost table, --max-cost "
            f"or --alpha (it has {monitor.max_cost:.15g} and {monitor.alpha:g}). Keep those, or "
            "start a new state file."
        )
    return monitor
