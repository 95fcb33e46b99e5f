"""Programs that the gateway is compared with, and the back end that they all call. Each takes its port first."""
