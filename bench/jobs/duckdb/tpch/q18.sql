SELECT c_name, o_custkey, o_orderkey, o_orderdate, o_totalprice, quantity
FROM customer, orders, (SELECT l_orderkey, sum(l_quantity) AS quantity FROM lineitem GROUP BY l_orderkey HAVING quantity > 300)
WHERE c_custkey = o_custkey AND o_orderkey = l_orderkey
ORDER BY o_totalprice DESC, o_orderdate
LIMIT 100
