"""Every action, by name. The name is also its command, and is what the audit records."""

from console.actions.protocol import Action
from console.model.registry import Registry

ACTIONS = Registry[type[Action]](
    "action",
    {
        "reset": "console.actions.reset.action:ResetAction",
        "rerun": "console.actions.rerun.action:RerunAction",
        "backfill": "console.actions.backfill.action:BackfillAction",
        "start": "console.actions.start.action:StartAction",
        "stop": "console.actions.stop.action:StopAction",
        "ack": "console.actions.ack:AckAction",
        "mark": "console.actions.mark.action:MarkAction",
        "pause": "console.actions.pause.action:PauseAction",
        "resume": "console.actions.pause.action:ResumeAction",
        "void": "console.actions.void.action:VoidAction",
    },
)


def load_action(name: str) -> Action:
    """Return the action with this name. Raises UnknownNameError if there is none."""
    return ACTIONS.load(name)()
