//! Dividing a parent's capacity on one label among its children, in the kind of capacity that they use.

use crate::queues::{Capacity, CapacityKind, ResourceVector, validate::SUM_TOLERANCE};

pub struct ChildAllocation<'a> {
    /// The child's capacity on the default partition.
    pub default_capacity: &'a Capacity,
    /// What the child should have on the label, before that is scaled to fit beside its siblings.
    pub requested: Option<Capacity>,
    /// What the user has configured on the label. It is kept unchanged.
    pub configured: Option<&'a Capacity>,
}

pub struct LabelAllocation<'a> {
    pub children: Vec<ChildAllocation<'a>>,
    /// The parent's capacity on the label.
    pub parent_capacity: Capacity,
    pub parent_default_capacity: &'a Capacity,
    /// See `QueueTree::is_legacy_mode`.
    pub is_legacy_mode: bool,
}

impl LabelAllocation<'_> {
    /// Each child's capacity: the configured one, or else its request scaled to fit into the remainder.
    pub fn distribute(&self) -> Vec<Capacity> {
        let mut fitted = match self.iter_kinds().all(|kind| kind == CapacityKind::Percent) {
            true => self.fit_percentages(),
            false if self.is_legacy_mode => self.fit_resources(),
            false => self.fit_mixed_kinds(),
        }
        .into_iter();
        let get_capacity = |child: &ChildAllocation| match (child.configured, &child.requested) {
            (Some(configured), _) => configured.clone(),
            (None, Some(_)) => fitted.next().unwrap_or_else(|| child.default_capacity.to_empty()),
            (None, None) => child.default_capacity.to_empty(),
        };
        self.children.iter().map(get_capacity).collect()
    }

    /// Whether Hadoop accepts the configured capacities, apart from their range and the sum of percentages.
    pub fn has_valid_configured_capacities(&self) -> bool {
        let first_kind = self.iter_kinds().next();
        let has_one_kind = self.iter_kinds().all(|kind| Some(kind) == first_kind);
        let matches_default = |child: &ChildAllocation| {
            child.configured.is_none_or(|capacity| capacity.is_absolute() == child.default_capacity.is_absolute())
        };
        let fits_parent = self.get_parent_resources().is_none()
            || sum_magnitudes(self.iter_configured_capacities()) <= self.parent_capacity.get_magnitude();
        !self.is_legacy_mode || (has_one_kind && self.children.iter().all(matches_default) && fits_parent)
    }

    /// Whether Hadoop still detects absolute resources on both levels. It treats a queue whose resources are all zero
    /// as one in percentages, and rejects it if its parent or a child has resources.
    pub fn preserves_kinds(&self, capacities: &[Capacity]) -> bool {
        let depends_on_labels = self.is_legacy_mode && is_empty_vector(self.parent_default_capacity);
        !depends_on_labels || self.parent_capacity.is_empty() == capacities.iter().all(Capacity::is_empty)
    }

    /// For when no child requests anything, although the parent's capacity must be distributed.
    pub fn request_equal_shares(&mut self) {
        let request = if self.parent_capacity.is_absolute() { &self.parent_capacity } else { &Capacity::Percent(1.0) };
        self.children.iter_mut().for_each(|child| child.requested = Some(request.clone()));
    }

    fn iter_kinds(&self) -> impl Iterator<Item = CapacityKind> {
        let capacities = self
            .children
            .iter()
            .flat_map(|child| [Some(child.default_capacity), child.requested.as_ref(), child.configured]);
        capacities.flatten().filter_map(Capacity::kind)
    }

    fn iter_configured_capacities(&self) -> impl Iterator<Item = &Capacity> {
        self.children.iter().filter_map(|child| child.configured)
    }

    /// The requests of the children that have no configured capacity.
    fn iter_open_requests(&self) -> impl Iterator<Item = &Capacity> {
        self.children.iter().filter(|child| child.configured.is_none()).filter_map(|child| child.requested.as_ref())
    }

    fn get_parent_resources(&self) -> Option<&ResourceVector> {
        self.parent_capacity.as_resources().filter(|_| !self.parent_capacity.is_empty())
    }

    /// Empty if nothing is left to distribute.
    fn fit_percentages(&self) -> Vec<Capacity> {
        let available = 100.0 - sum_magnitudes(self.iter_configured_capacities());
        let requested = sum_magnitudes(self.iter_open_requests());
        if self.parent_capacity.is_empty() || available <= SUM_TOLERANCE {
            return Vec::new();
        }
        if (requested - available).abs() <= SUM_TOLERANCE || (!self.is_legacy_mode && requested < available) {
            return self.iter_open_requests().cloned().collect();
        }
        // Rounding the running total keeps the sum exact.
        let (mut running_total, mut allocated_thousandths) = (0.0, 0.0);
        let scale = |request: &Capacity| {
            running_total += request.get_magnitude();
            let thousandths = (1000.0 * available * running_total / requested).round() - allocated_thousandths;
            allocated_thousandths += thousandths;
            Capacity::Percent(thousandths / 1000.0)
        };
        self.iter_open_requests().map(scale).collect()
    }

    fn fit_mixed_kinds(&self) -> Vec<Capacity> {
        let configured_percent: f64 = self.iter_configured_capacities().filter_map(Capacity::as_percent).sum();
        if configured_percent >= 100.0 - SUM_TOLERANCE {
            return Vec::new();
        }
        // Different kinds are not comparable, so only equal weights guarantee capacity to a child that has none on
        // the default partition.
        let needs_equal_weights = self
            .children
            .iter()
            .any(|child| child.configured.is_none() && child.requested.is_some() && child.default_capacity.is_empty());
        self.iter_open_requests()
            .map(|request| if needs_equal_weights { Capacity::Weight(1.0) } else { request.clone() })
            .collect()
    }

    /// Weights need no scaling, and Hadoop itself scales the root's children down to the label's size.
    fn fit_resources(&self) -> Vec<Capacity> {
        if is_empty_vector(&self.parent_capacity) {
            return Vec::new();
        }
        let requests_default = |child: &ChildAllocation| {
            child.configured.is_none()
                && child.requested.as_ref().is_none_or(|request| request == child.default_capacity)
        };
        let is_copy =
            self.parent_capacity == *self.parent_default_capacity && self.children.iter().all(requests_default);
        let Some(total) = self.get_parent_resources().filter(|_| !is_copy) else {
            return self.iter_open_requests().cloned().collect();
        };
        let requested = ResourceVector::sum(self.iter_open_requests().filter_map(Capacity::as_resources));
        let allocated = ResourceVector::sum(self.iter_configured_capacities().filter_map(Capacity::as_resources));
        let scale = |request: &Capacity| match request {
            Capacity::Absolute(resources) => Capacity::Absolute(resources.scale_to_fit(&requested, &allocated, total)),
            _ => Capacity::Absolute(ResourceVector::zero()),
        };
        self.iter_open_requests().map(scale).collect()
    }
}

fn sum_magnitudes<'a>(capacities: impl Iterator<Item = &'a Capacity>) -> f64 {
    capacities.map(Capacity::get_magnitude).sum()
}

fn is_empty_vector(capacity: &Capacity) -> bool {
    capacity.is_absolute() && capacity.is_empty()
}
