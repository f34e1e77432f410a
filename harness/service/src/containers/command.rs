//! The commands that start containers. tailbench reads them and starts the containers itself, since it must confine them.

use clap::Parser;
use serde_json::{Value, json};

/// The name of the one service that `docker run` stands for.
const ONLY: &str = "service";

#[derive(Parser)]
#[command(
    name = "docker",
    disable_help_flag = true,
    disable_help_subcommand = true
)]
enum Docker {
    Run(Run),
    Compose {
        #[arg(short, long)]
        file: Vec<String>,
        #[arg(long)]
        env_file: Vec<String>,
        #[command(subcommand)]
        up: Up,
    },
}

#[derive(clap::Subcommand)]
enum Up {
    Up {
        /// Images are always built.
        #[arg(long)]
        build: bool,
        service: Option<String>,
    },
}

#[derive(clap::Args)]
struct Run {
    /// It is always removed.
    #[arg(long)]
    rm: bool,
    #[arg(long)]
    init: bool,
    /// It has no input.
    #[arg(short, long)]
    interactive: bool,
    #[arg(short, long)]
    tty: bool,
    #[arg(short, long)]
    env: Vec<String>,
    #[arg(long)]
    env_file: Vec<String>,
    #[arg(short, long)]
    publish: Vec<String>,
    #[arg(short, long)]
    volume: Vec<String>,
    #[arg(short, long)]
    workdir: Option<String>,
    #[arg(short, long)]
    user: Option<String>,
    #[arg(short, long)]
    memory: Option<String>,
    #[arg(long)]
    entrypoint: Option<String>,
    /// The image, and then its arguments.
    #[arg(required = true, trailing_var_arg = true, value_name = "IMAGE")]
    words: Vec<String>,
}

/// A Compose project, as a command asks for it.
#[derive(Debug, PartialEq)]
pub struct Wanted {
    /// What goes after `docker compose` to find its files.
    pub flags: Vec<String>,
    /// Its file, if it has none of its own.
    pub made_up: Option<Value>,
    /// The service that takes the requests, if the command names one.
    pub front: Option<String>,
}

impl Run {
    fn project(self) -> Value {
        let named = self
            .volume
            .iter()
            .filter_map(|volume| Some(volume.split_once(':')?.0));
        let named = named.filter(|source| !source.starts_with(['/', '.', '~', '$']));
        let volumes = serde_json::Map::from_iter(named.map(|name| (name.into(), json!({}))));
        let (image, arguments) = self.words.split_at(1);
        let mut service = json!({
            "image": image[0],
            "command": (!arguments.is_empty()).then_some(arguments),
            "entrypoint": self.entrypoint.map(|program| [program]),
            "init": self.init,
            "environment": self.env,
            "env_file": self.env_file,
            "ports": self.publish,
            "volumes": self.volume,
            "working_dir": self.workdir,
            "user": self.user,
            "mem_limit": self.memory,
        });
        if let Some(keys) = service.as_object_mut() {
            keys.retain(|_, value| !value.is_null());
        }
        json!({ "services": { ONLY: service }, "volumes": volumes })
    }
}

/// Compose fills in a command's variables, so a `$` that the shell would leave alone is doubled.
fn for_compose(command: &str) -> String {
    let mut text = String::new();
    let (mut quote, mut is_escaped) = (None, false);
    for letter in command.replace("$(pwd)", "${PWD}").chars() {
        match letter {
            '$' if is_escaped || quote == Some('\'') => text.push('$'),
            '\'' | '"' if !is_escaped && quote.is_none_or(|open| open == letter) => {
                quote = quote.xor(Some(letter));
            }
            _ => {}
        }
        is_escaped = letter == '\\' && !is_escaped && quote != Some('\'');
        text.push(letter);
    }
    text
}

fn refusal(why: &str) -> String {
    format!(
        "tailbench starts containers itself, and cannot follow this command: {why}. It takes `docker compose [-f FILE] [--env-file FILE] up [SERVICE]`, or `docker run` with -e, -p, -v, -w, -u, -m, -i, -t, --env-file, --entrypoint, --init and --rm"
    )
}

impl Wanted {
    /// Whether Compose would take variables from a `.env` beside the project.
    pub fn reads_dot_env(&self) -> bool {
        self.made_up.is_none() && !self.flags.iter().any(|flag| flag.starts_with("--env-file"))
    }

    /// `None` unless `command` starts containers.
    pub fn read(command: &str) -> Option<Result<Self, String>> {
        let mut words = shlex::split(&for_compose(command))?;
        match words.first()?.rsplit('/').next()? {
            "docker" => {}
            "docker-compose" => words.insert(1, "compose".into()),
            first => {
                let is_dockers = |pair: &[String]| {
                    pair[0] == "docker-compose"
                        || (pair[0] == "docker" && ["run", "compose"].contains(&&*pair[1]))
                };
                let why = format!("it must start with `docker`, and not with `{first}`");
                return words.windows(2).any(is_dockers).then(|| Err(refusal(&why)));
            }
        }
        let wanted = |docker| match docker {
            Docker::Run(run) => Self {
                flags: Vec::new(),
                made_up: Some(run.project()),
                front: Some(ONLY.into()),
            },
            Docker::Compose {
                file,
                env_file,
                up: Up::Up { service, .. },
            } => {
                let files = file.iter().map(|file| format!("--file={file}"));
                let variables = env_file.iter().map(|file| format!("--env-file={file}"));
                Self {
                    flags: files.chain(variables).collect(),
                    made_up: None,
                    front: service,
                }
            }
        };
        if let Some(word) = words
            .iter()
            .find(|word| ["&&", "||", ";", "|", "&", ">"].contains(&word.as_str()))
        {
            return Some(Err(refusal(&format!(
                "no shell runs it, so `{word}` has no meaning"
            ))));
        }
        Some(Docker::try_parse_from(words).map(wanted).map_err(|error| {
            let error = error.to_string();
            refusal(
                error
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches("error: "),
            )
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_images_own_flags_are_its_arguments() {
        let wanted =
            Wanted::read("docker run --rm -e A=$STOCK_URL -p 80:8080 shop:2 serve -p 1 --rm")
                .unwrap()
                .unwrap();
        let service = &wanted.made_up.unwrap()["services"][ONLY];
        assert_eq!(service["command"], json!(["serve", "-p", "1", "--rm"]));
        assert_eq!(
            [
                &service["image"],
                &service["environment"][0],
                &service["ports"][0]
            ],
            ["shop:2", "A=$STOCK_URL", "80:8080"]
        );
    }

    #[test]
    fn a_dollar_means_what_it_does_to_a_shell() {
        let command = r#"docker run -it -v $(pwd):/w shop $A "$B" '$C' "\$D" "it's $E""#;
        let wanted = Wanted::read(command).unwrap().unwrap();
        let service = &wanted.made_up.unwrap()["services"][ONLY];
        assert_eq!(service["volumes"][0], "${PWD}:/w");
        assert_eq!(
            service["command"],
            json!(["$A", "$B", "$$C", "$$D", "it's $E"])
        );
    }

    #[test]
    fn both_spellings_of_compose_agree_and_other_commands_are_not_containers() {
        let [new, old] = ["docker compose", "/usr/bin/docker-compose"]
            .map(|name| Wanted::read(&format!("{name} -f a.yaml up --build app")));
        assert!(new == old && new.unwrap().unwrap().flags == ["--file=a.yaml"]);
        assert_eq!(Wanted::read("python3 docker.py"), None);
    }

    #[test]
    fn what_cannot_be_followed_is_named() {
        for (command, word) in [
            ("docker run --network host shop", "--network"),
            ("docker run -d shop", "-d"),
            ("docker compose up --detach", "--detach"),
            ("docker build . && docker run shop", "&&"),
            ("docker exec shop serve", "exec"),
            ("cd shop && docker compose up", "`cd`"),
            ("A=1 docker run shop", "`A=1`"),
        ] {
            let refusal = Wanted::read(command).unwrap().unwrap_err();
            assert!(
                refusal.split("It takes").next().unwrap().contains(word),
                "{refusal}"
            );
        }
    }
}
