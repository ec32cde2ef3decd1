//! A plan that takes longer to arrive than `datafusion-distributed` waits.

use std::io::{Read, Write, copy};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use super::*;

/// The time that the model takes to cross the link, which is over the library's ten seconds.
const CROSSING: Duration = Duration::from_secs(12);

/// The address of a relay to `worker` that passes on so many `bytes` in a crossing, on each connection.
fn slow_link(worker: &Worker, bytes: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (near, far) = (listener.local_addr().unwrap(), worker.url.replace("http://", ""));
    thread::spawn(move || {
        for mut caller in listener.incoming().map(Result::unwrap) {
            let mut worker = TcpStream::connect(&far).unwrap();
            let mut back = (worker.try_clone().unwrap(), caller.try_clone().unwrap());
            thread::spawn(move || copy(&mut back.0, &mut back.1));
            thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(count @ 1..) = caller.read(&mut buffer) {
                    thread::sleep(CROSSING.mul_f64(count as f64 / bytes as f64));
                    worker.write_all(&buffer[..count]).ok();
                }
            });
        }
    });
    near.to_string()
}

/// The first worker has its plan at once, and asks the second for rows, over a connection of its own.
#[tokio::test]
async fn a_task_waits_for_a_plan_that_is_on_its_way() {
    let single = Coordinator::alone(Gbdt::new());
    let (files, workers) = (Files::write(&single).await, [(); 2].map(|()| Worker::on_cpu()));
    let train = "label => y, exclude => ['id'], rounds => 60, max_depth => 8";
    single.run(&format!("SELECT * FROM gbdt_train('m', {}, {train})", files.even)).await;
    let bytes = single.gbdt.get_model("m").unwrap().to_bytes().len();
    let urls = [workers[0].url.clone(), slow_link(&workers[1], bytes)];
    let cluster = Coordinator::alone(single.gbdt.clone());
    let access = Access::new().timeout(Duration::from_secs(600));
    Cluster::new(urls, access).unwrap().register(&cluster.context).unwrap();

    let query = format!(
        "SELECT z, max(prediction) FROM gbdt_predict('m', {}) GROUP BY z ORDER BY z",
        files.even
    );
    let start = Instant::now();
    assert_eq!(cluster.run(&query).await, single.run(&query).await);
    assert!(start.elapsed() > CROSSING);
}
