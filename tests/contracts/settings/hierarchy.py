from tests.support.contract import Terms

TERMS = {"chameleon": Terms({"n_partitions": 6})}  # fewer bisections keep the checks quick
