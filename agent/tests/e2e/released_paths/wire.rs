//! The released items of `tailbench_wire`.

use std::fmt::{Debug, Display};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tailbench_wire::{
    Abilities, Answer, BadFrame, Call, DOWNSTREAMS_FD, FIRST_FD, Failure, FrameBuffer, Frames,
    FromProgram, INHERIT_FLAG, MAX_FRAME, Order, Reply, Request, Served, ToProgram, encode, shm,
    socket,
};

use super::checks::any;

fn released<'a>() {
    closed_structs! {
        shm::Layout { entropy: std::sync::atomic::AtomicU64, spins: AtomicU32, to_program: shm::Mailbox,
            from_program: shm::Mailbox }
        Frames<'a> { 0: &'a [u8] }
        Abilities { replicas: u16, shards: u32, cancels_queued: bool, cancels_running: bool, ties: bool,
            honours_deadlines: bool }
        Answer { request: u64, digest: Option<u64>, omitted: [u64; 2] }
        Call { tag: u32, request: u64, ticket: u64, downstream: u16, order: Order, deadline: Option<u64> }
        Reply { tag: u32, queue_wait: u64, replica: u16, served: Result<Served, Failure> }
        Request { id: u64, class: u16, key: u32, ticket: u64, deadline: u64 }
        Served { token: u64, service: u64 }
    }
    open_structs! {
        shm::Mailbox {}
        shm::Shared {}
        socket::Listener {}
        FrameBuffer {}
    }
    closed_enums! {
        BadFrame { TooLong(usize), Garbled }
        Failure { Timeout, Error, Canceled, Dropped, Refused }
        FromProgram { Call(Call), Answer(Answer), Ready, Cancel(u32) }
        Order { Any, On(u16), Tied(u16, u16), Move { shard: u32, to: u16 }, Copy { shard: u32, to: u16 } }
        ToProgram { Request(Request), Reply(Reply), Downstream(String, Abilities), Class { name: String,
            requires: Vec<u16>, quorum: u16 }, End }
    }
    values! {
        shm::CAPACITY: usize;
        shm::SIZE: usize;
        shm::NO_TIMER: u64;
        shm::Layout::await_harness: fn(&shm::Layout, u32);
        shm::Mailbox::post: fn(&shm::Mailbox, u32, u64, &[u8]);
        shm::Mailbox::has_post: fn(&shm::Mailbox, u32) -> bool;
        shm::Mailbox::spin: fn(&shm::Mailbox, u32, u32) -> bool;
        shm::Mailbox::sleep: fn(&shm::Mailbox, u32, Option<Duration>) -> bool;
        shm::Mailbox::read: fn(&shm::Mailbox, &mut Vec<u8>) -> Result<u64, BadFrame>;
        shm::Shared::map: fn(BorrowedFd<'_>) -> std::io::Result<shm::Shared>;
        socket::connect: fn(&Path) -> std::io::Result<UnixStream>;
        socket::Listener::bind: fn(&Path) -> std::io::Result<socket::Listener>;
        socket::Listener::accept: fn(&socket::Listener) -> std::io::Result<UnixStream>;
        FrameBuffer::space: fn(&'a mut FrameBuffer) -> &'a mut [u8];
        FrameBuffer::filled: fn(&mut FrameBuffer, usize);
        FrameBuffer::decode: fn(&mut FrameBuffer) -> Result<Option<String>, BadFrame>;
        Frames: fn(&'a [u8]) -> Frames<'a>;
        Frames::decode: fn(&mut Frames<'a>) -> Result<Option<String>, BadFrame>;
        MAX_FRAME: usize;
        encode: fn(&String, &mut Vec<u8>);
        FIRST_FD: i32;
        DOWNSTREAMS_FD: i32;
        INHERIT_FLAG: &str;
    }
    traits! {
        [Clone + Debug + Eq + PartialEq] BadFrame, Abilities, Answer, Call, Failure, FromProgram, Order, Reply, Request,
            Served, ToProgram;
        [Copy] BadFrame, Abilities, Answer, Call, Failure, FromProgram, Order, Reply, Request, Served;
        [Default] FrameBuffer, Abilities;
        [DeserializeOwned + Serialize] Abilities, Answer, Call, Failure, FromProgram, Order, Reply, Request, Served,
            ToProgram;
        [Display + std::error::Error] BadFrame;
        [Ord + PartialOrd] Abilities;
        [Send + Sync] shm::Layout, shm::Mailbox, shm::Shared, socket::Listener, BadFrame, FrameBuffer, Frames<'static>,
            Abilities, Answer, Call, Failure, FromProgram, Order, Reply, Request, Served, ToProgram;
        [std::ops::Deref] shm::Shared;
        [std::os::fd::AsFd] socket::Listener;
    }
}
