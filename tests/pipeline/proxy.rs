//! Sits between a job and its agent, to hold or cut what the job sends.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use dyetrace_harness::wait_for;

pub struct Proxy {
    pub address: String,
    switches: Arc<Switches>,
}

#[derive(Default)]
struct Switches {
    hold: AtomicBool,
    holding: AtomicBool,
    cut: AtomicBool,
}

impl Proxy {
    pub fn to(agent: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap().to_string(), switches: Arc::default() };
        let (agent, switches) = (agent.to_owned(), proxy.switches.clone());
        std::thread::spawn(move || {
            for job in listener.incoming().flatten() {
                let Ok(agent) = TcpStream::connect(&agent) else { continue };
                let (mut from, mut to) = (agent.try_clone().unwrap(), job.try_clone().unwrap());
                std::thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                let switches = switches.clone();
                std::thread::spawn(move || (forward(&job, &agent, &switches), agent.shutdown(Shutdown::Both)));
            }
        });
        proxy
    }

    /// While held, nothing but greetings gets through: the agent seems to have stalled.
    pub fn hold(&self, hold: bool) {
        self.switches.hold.store(hold, SeqCst);
    }

    pub fn wait_until_holding(&self) {
        wait_for("a delivery", || self.switches.holding.load(SeqCst).then_some(()));
    }

    /// Passes on half of the next frame, and closes that connection.
    pub fn cut(&self) {
        self.switches.cut.store(true, SeqCst);
        wait_for("a frame to cut", || (!self.switches.cut.load(SeqCst)).then_some(()));
    }
}

fn forward(mut job: &TcpStream, mut agent: &TcpStream, switches: &Switches) -> io::Result<()> {
    agent.write_all(&read_frame(&mut job)?)?;
    loop {
        let frame = read_frame(&mut job)?;
        wait_for("the end of the hold", || {
            let hold = switches.hold.load(SeqCst);
            switches.holding.store(hold, SeqCst);
            (!hold).then_some(())
        });
        if switches.cut.swap(false, SeqCst) {
            return agent.write_all(&frame[..frame.len() / 2]);
        }
        agent.write_all(&frame)?;
    }
}

/// With its length.
pub fn read_frame(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    socket.read_exact(&mut frame[4..])?;
    Ok(frame)
}
