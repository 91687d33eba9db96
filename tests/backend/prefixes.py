"""A fleet as the contract sees it: with one other host, whose jobs go by their own names."""

from console.backend.wire.values import Outgoing, Rewriter
from console.model.board import JobSummary


class Prefixing(Rewriter):
    def __init__(self, host):
        self.host = host

    def job_name(self, name):
        return f"{self.host}:{name}"


class Unprefixing(Outgoing):
    """Keeps one summary object for each of the fleet's, as the contract asks."""

    def __init__(self):
        self.summaries = {}

    def struct(self, struct):
        if isinstance(struct, JobSummary):
            return self.summaries.setdefault(id(struct), (struct, super().struct(struct)))[1]
        return super().struct(struct)


class WithoutPrefix:
    def __init__(self, fleet, host):
        self._fleet, self._prefixing, self._unprefixing = fleet, Prefixing(host), Unprefixing()

    def __getattr__(self, method):
        def call(*arguments, **options):
            if arguments and isinstance(arguments[0], str):
                arguments = (self._prefixing.job_name(arguments[0]), *arguments[1:])
            answer = getattr(self._fleet, method)(*self._prefixing.rewrite(arguments), **options)
            return self._unprefixing.rewrite(answer)

        return call
