# The change to judge.
services:
  shop:
    environment:
      HEDGE_MS: "15"
