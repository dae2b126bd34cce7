from gpuforest.cli import main

main(prog_name="gpuforest")
