import os

print(f"STEP world={os.environ.get('WORLD_SIZE', 1)}", flush=True)
