"""`wherry why`: from an object down to the root cause of its trouble.

The core is `explain`. It does no I/O of its own: it gets a `view.View` and the time, and returns a
`findings.Report`. `live` is the view of the command, and `text` words a report for the terminal.

Nothing here judges again what a component has judged. It reads statuses, Events and the
scheduler's verdicts, and where a rule must be applied it calls the one in `wherry.rules`.
"""
