import json
import unittest
from pathlib import Path

import prices
import rates


class PricesTest(unittest.TestCase):
    def test_every_market_has_a_price(self):
        for currency in prices.ON_SALE_IN:
            self.assertGreater(prices.convert("9.99", currency), 0)

    def test_generated_file_is_current(self):
        self.assertEqual(rates.VERSION, json.loads(Path("data/rates.json").read_text())["version"])
