"""Errors whose message is written for the user, and is shown without a traceback."""


class UsageError(Exception):
    """A bad argument, or a bad suite, config, list or results file. The command exits with status 2."""


class CannotRun(UsageError):
    """A fault of the machine or of a config, met within a case. It ends the run, and is no case's result."""


class LoadError(Exception):
    """A case that cannot be read. It costs one `error` result at stage `load`; other cases still run."""


class UndefinedOp(LoadError):
    """A saved model that calls a custom op which nothing has defined. Its outcome is `unsupported`."""


class Declined(Exception):
    """A reference has no answer for this model. If no reference has, the case is only `compiled`."""


class SkipCase(Exception):
    """A case that cannot be had on this machine. Its outcome is `skipped`, with this reason."""
