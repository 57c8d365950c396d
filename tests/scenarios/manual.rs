//! The manual's examples and links, and the generated man page and completions.

use std::{
    fs,
    path::{Path, PathBuf},
};

use testbed::TestCluster;

fn read_pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths =
        fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([root.join("README.md")]);
    paths
        .filter(|path| path.extension().unwrap() == "md")
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

#[test]
fn every_example_runs() {
    let cluster = TestCluster::without_hadoop();
    let node = cluster.create_node(4, "spot");
    fs::write(node.home.join("mine.json"), "[]").unwrap();
    let run_example = |line: &str| {
        let arguments: Vec<&str> =
            line.split_whitespace().skip(1).take_while(|argument| !["#", ">", "&&"].contains(argument)).collect();
        testbed::run_command(node.build_command(&arguments).current_dir(&node.home))
    };
    let mut example_count = 0;
    for (path, page) in read_pages() {
        node.write_config("");
        for (language, block) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            if language == "toml" {
                node.write_config(block);
                node.run_cli(&["explain"]).assert_success();
            }
            for (line, expected_output) in
                block.split("$ ").filter_map(|example| example.split_once('\n')).filter(|_| language == "console")
            {
                assert_eq!(run_example(line).stdout, expected_output, "{}", path.display());
                example_count += 1;
            }
            // There is no cluster here, so the command only has to parse.
            for line in block.lines().filter(|line| language == "sh" && line.starts_with("emr-labeler ")) {
                let output = run_example(line);
                assert!(output.exit_code < 2, "{line}: {}", output.stderr);
                example_count += 1;
            }
        }
    }
    assert!(example_count >= 10);
}

#[test]
fn every_link_resolves() {
    for (path, page) in read_pages() {
        for link in page.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = fs::read_to_string(path.with_file_name(file))
                .unwrap_or_else(|_| panic!("{link} in {}", path.display()));
            let mut headings = target.lines().filter_map(|line| line.strip_prefix("## "));
            assert!(
                anchor.is_empty()
                    || headings.any(|heading| heading.to_lowercase().replace(' ', "-").replace('`', "") == anchor),
                "{link}"
            );
        }
    }
}

#[test]
fn the_man_page_covers_every_command() {
    assert_output_covers_commands(&["man"]);
}

#[test]
fn the_completions_cover_every_command() {
    for shell in ["bash", "zsh", "fish"] {
        assert_output_covers_commands(&["completions", shell]);
    }
}

fn assert_output_covers_commands(arguments: &[&str]) {
    let cluster = TestCluster::without_hadoop();
    let text = cluster.create_node(4, "spot").run_cli(arguments).assert_success().stdout.replace("\\-", "-");
    for name in ["relabel", "emr-config", "managed-scaling", "no-ec2", "state-dir"] {
        assert!(text.contains(name), "{name} is missing from the output of {arguments:?}");
    }
}
