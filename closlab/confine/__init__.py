"""Runs a stranger's code apart from the process that judges it. docs/contributing/grading.md has the design.

Sandboxes:
view.py        which of the machine's files a sandbox sees
bubblewrap.py  starts a sandbox, watches its memory and ends it
inside.py      a sandbox's first process, which sets the limits

Between the checks' sandbox and the submission's:
link.py        calls in both directions, with only plain data coming back
server.py      the submission's end
delegate.py    the checks' end, which closlab asks in place of loading the submission's files
guard.py       stops whatever would still run those files beside the checks
channels.py    P4Runtime over the link
apps.py        controller apps over the link
fabrics.py     whole fabrics over the link
objects.py     Python modules and their objects over the link
"""
