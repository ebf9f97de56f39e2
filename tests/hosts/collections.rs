//! Holds memory in Rust's collections. Answers an account's name with its bytes.
use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

extern "C" {
    fn malloc_usable_size(block: *mut u8) -> usize;
}

static IN_USE: AtomicUsize = AtomicUsize::new(0);

struct Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = System.alloc_zeroed(layout);
        IN_USE.fetch_add(malloc_usable_size(block), Relaxed);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(malloc_usable_size(block), Relaxed);
        System.dealloc(block, layout)
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

pub struct User {
    pub id: u64,
    pub name: String,
}

pub struct Page {
    pub words: [u64; 20],
}

pub enum Event {
    Said(String),
    Turned(Box<Page>),
}

#[derive(Default)]
pub struct State {
    pub users: HashMap<u64, User>,
    pub index: BTreeMap<u32, String>,
    pub pages: Vec<Box<Page>>,
    pub friends: Vec<Arc<User>>,
    pub events: Vec<Event>,
}

#[no_mangle]
pub static STATE: Mutex<Option<Box<State>>> = Mutex::new(None);

fn user(id: u64) -> User {
    User { id, name: "u".repeat(100) }
}

fn page() -> Box<Page> {
    Box::new(Page { words: [1; 20] })
}

fn counted(fill: impl FnOnce()) -> usize {
    let before = IN_USE.load(Relaxed);
    fill();
    IN_USE.load(Relaxed) - before
}

#[inline(never)]
fn fill(state: &mut State) -> [(&'static str, usize); 5] {
    let event = |i: u32| if i % 2 == 0 { Event::Said("s".repeat(90)) } else { Event::Turned(page()) };
    [
        ("users", counted(|| state.users = (0..3000).map(|i| (i, user(i))).collect())),
        ("index", counted(|| (0..2000).for_each(|i| drop(state.index.insert(i, "i".repeat(70)))))),
        ("pages", counted(|| state.pages = (0..1000).map(|_| page()).collect())),
        ("friends", counted(|| state.friends = (0..500).map(|i| Arc::new(user(i))).collect())),
        ("events", counted(|| state.events = (0..400).map(event).collect())),
    ]
}

fn main() {
    let accounts = fill(STATE.lock().unwrap().insert(Box::default()));
    println!("ready");
    for line in std::io::stdin().lock().lines() {
        let line = line.unwrap();
        println!("{}", accounts.iter().find(|account| account.0 == line).map_or(0, |found| found.1));
    }
}
