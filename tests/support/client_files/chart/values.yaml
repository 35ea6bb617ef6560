greeting: hello
masts: 1
migrationExit: 0
