"""What passes between a backend and the command line or the console while a job is being added."""

from msgspec import Struct

from console.model.board import JobDetail

RUNS_SHOWN = 5  # of a job that is being added


class Question(Struct, frozen=True):
    """Something about a job that only its owner knows. A reply is the numbers of options, counted from 1, or text."""

    id: str  # the same whenever the question is asked again
    text: str
    options: tuple[str, ...] = ()
    hint: str = ""  # how to reply
    default: str = ""  # the reply that is taken if none is given; it never guesses that a word means success


class AddRequest(Struct, frozen=True):
    """A job to add, and the replies so far."""

    name: str
    paths: tuple[str, ...] = ()
    schedule: str = ""
    replies: tuple[tuple[str, str], ...] = ()  # a question's id, then its reply

    def replying(self, question: Question, reply: str) -> "AddRequest":
        """Return the request with one more reply. An empty reply takes the question's default."""
        replies = (*self.replies, (question.id, reply.strip() or question.default))
        return AddRequest(self.name, self.paths, self.schedule, replies)


class JobDraft(Struct, frozen=True):
    """A job's table as it would be written, and what the board would then show."""

    request: AddRequest
    config_path: str
    table: str  # as TOML; for a job that the config has, only the lines that would change
    detail: JobDetail
    at: float
    schedule_origin: str = ""  # such as "the rhythm of its last 9 runs"
    passed_over: tuple[str, ...] = ()  # each names a file, and says why it is not read
    questions: tuple[Question, ...] = ()  # those with no reply yet, for which the defaults were taken
    makes_config: bool = False
    amends: bool = False  # the config has the job, and one of its sources is not understood
    refusal: str = ""  # why it could not be written
