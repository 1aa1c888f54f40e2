"""`closlab stand-ins`: programs and Python modules with the names of p4c's and BMv2's, for courses written for those.

command.py         the command, which writes and removes them
launch.py          what each of the programs runs
client_modules.py  the Python modules that scripts import to reach a switch
"""
