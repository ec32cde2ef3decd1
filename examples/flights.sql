-- Which flights will arrive late, and why? Run from the repository's root:
--     cargo run --bin gbdt -- -f examples/flights.sql

CREATE TABLE flights AS SELECT * FROM 'examples/flights.parquet';
CREATE VIEW known AS SELECT * FROM flights WHERE flight_id % 5 <> 0;
CREATE VIEW held_out AS SELECT * FROM flights WHERE flight_id % 5 = 0;

-- Train. Text columns and NULLs need no preparation, and gbdt chooses the parameters.
SELECT model, objective, rows, features, rounds, metric,
       round(validation_score, 4) AS validation_score, round(constant_score, 4) AS constant_score, device, seconds
FROM gbdt_train('late', known, label => 'is_late', exclude => ['flight_id']);

-- How often is it right about flights that it has not seen?
SELECT count(*) AS flights,
       round(avg(CAST(prediction = is_late AS DOUBLE)), 3) AS accuracy,
       round(avg(CAST(NOT is_late AS DOUBLE)), 3) AS accuracy_of_always_on_time
FROM gbdt_predict('late', held_out);

-- The five that are most likely to be late.
CREATE VIEW riskiest AS
SELECT * FROM held_out WHERE flight_id IN (
    SELECT flight_id FROM gbdt_predict('late', held_out) ORDER BY probability DESC, flight_id LIMIT 5);

SELECT flight_id, carrier, origin, dest, is_late, prediction, round(probability, 3) AS probability
FROM gbdt_predict('late', riskiest)
ORDER BY flight_id;

-- The top three reasons for each: SHAP values, in log-odds.
SELECT flight_id, feature_rank, feature, feature_value, round(contribution, 2) AS contribution
FROM gbdt_explain('late', riskiest, top_k => 3)
ORDER BY flight_id, feature_rank;
