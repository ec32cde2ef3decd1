-- The models of this folder, which the first release trained: its thresholds lie on training values.
CREATE VIEW steps AS SELECT value % 40 AS step, CAST(value % 40 AS DOUBLE) AS y FROM range(400);
SELECT * FROM gbdt_train('counts', (SELECT 16000000 + step AS x, y FROM steps), label => y, rounds => 2);
SELECT * FROM gbdt_train('dates', (SELECT CAST(CAST(19000 + step AS INT) AS DATE) AS x, y FROM steps), label => y, rounds => 2);
SELECT * FROM gbdt_train('fractions', (SELECT 0.1 + step * 0.7 AS x, y FROM steps), label => y, rounds => 2);
SELECT * FROM gbdt_train('days', (SELECT 20240101 + step AS x, y FROM steps), label => y, rounds => 2);
SELECT * FROM gbdt_train('minutes', (SELECT to_timestamp(1700000000 + 60 * step) AS x, y FROM steps), label => y, rounds => 2);
SELECT * FROM gbdt_export('counts', 'counts.gbdt');
SELECT * FROM gbdt_export('dates', 'dates.gbdt');
SELECT * FROM gbdt_export('fractions', 'fractions.gbdt');
SELECT * FROM gbdt_export('days', 'days.gbdt');
SELECT * FROM gbdt_export('minutes', 'minutes.gbdt');
