"""Withdraws reservations at about the moment Ray grants them, and prints what is then free."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor

import ray

from worktrial.contrib.ray.actors import Reserver


async def withdraw_many(seed):
    reserver, chance = Reserver(), random.Random(seed)
    for number in range(400):
        reserving = asyncio.create_task(reserver.reserve(number, {"CPU": 0.01}, []))
        await asyncio.sleep(chance.uniform(0, 0.002))
        await reserver.release(number)
        await reserving


ray.init(log_to_driver=False)
with ThreadPoolExecutor(4) as threads:
    list(threads.map(asyncio.run, map(withdraw_many, range(4))))
deadline = time.monotonic() + 15  # Nodes report what is free a moment later.
while time.monotonic() < deadline:
    time.sleep(1)
    if (free := ray.available_resources().get("CPU")) == ray.cluster_resources()["CPU"]:
        break
print(free)
