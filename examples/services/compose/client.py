"""The shop's calls: to the stock and the orders, which tailbench plays, and to its own Redis."""

import asyncio
import os

from wire import Downstream

STOCK = Downstream(os.environ["STOCK_URL"])
ORDERS = Downstream(os.environ["ORDERS_URL"])
HEDGE_S = float(os.environ["HEDGE_MS"]) / 1000 if "HEDGE_MS" in os.environ else None

idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []


async def count_sale() -> None:
    if idle:
        reader, writer = idle.pop()
    else:
        reader, writer = await asyncio.open_connection(os.environ["REDIS_HOST"], 6379)
    writer.write(b"INCR sales\r\n")
    reply = await reader.readline()
    if not reply.startswith(b":"):
        writer.close()
        raise ConnectionError(f"Redis answered {reply!r}")
    idle.append((reader, writer))


async def read_stock(item: str, traceparent: str) -> None:
    attempts = [asyncio.create_task(STOCK.call("GET", f"/stock/{item}", traceparent))]
    try:
        done, _ = await asyncio.wait(attempts, timeout=HEDGE_S)
        if not done:
            attempts.append(asyncio.create_task(STOCK.call("GET", f"/stock/{item}", traceparent)))
        await next(asyncio.as_completed(attempts))
    finally:
        for attempt in attempts:
            attempt.cancel()


async def buy(item: str, traceparent: str) -> None:
    await read_stock(item, traceparent)
    await ORDERS.call("POST", f"/orders/{item}", traceparent)
    await count_sale()
