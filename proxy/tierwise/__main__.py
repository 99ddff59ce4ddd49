from tierwise.cli import main

main(prog_name="tierwise")
