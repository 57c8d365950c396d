//! Compares resources like Hadoop's `DefaultResourceCalculator` and `DominantResourceCalculator`.

use crate::yarn::Resources;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResourceType {
    Memory,
    Vcores,
    Gpus,
}

impl ResourceType {
    pub fn get_amount(self, resources: Resources) -> i64 {
        match self {
            Self::Memory => resources.memory_mb,
            Self::Vcores => resources.vcores,
            Self::Gpus => resources.gpus,
        }
    }

    /// Such as "512 MB" or "1 vcore".
    pub fn format_amount(self, amount: i64) -> String {
        let plural = if amount == 1 { "" } else { "s" };
        match self {
            Self::Memory => format!("{amount} MB"),
            Self::Vcores => format!("{amount} vcore{plural}"),
            Self::Gpus => format!("{amount} GPU{plural}"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct ResourceCalculator {
    /// The resources that the scheduler counts, memory first.
    pub resource_types: &'static [ResourceType],
    /// Each container's memory is a multiple of this.
    pub minimum_allocation_mb: i64,
}

impl ResourceCalculator {
    pub fn new(counts_only_memory: bool, minimum_allocation_mb: i64) -> Self {
        use ResourceType::{Gpus, Memory, Vcores};
        Self {
            resource_types: if counts_only_memory { &[Memory] } else { &[Memory, Gpus, Vcores] },
            minimum_allocation_mb: minimum_allocation_mb.max(1),
        }
    }

    /// `available` may be negative for a resource that the scheduler has overcommitted.
    pub fn fits_in(self, size: Resources, available: Resources) -> bool {
        self.resource_types.iter().all(|resource| resource.get_amount(size) <= resource.get_amount(available).max(0))
    }

    /// The resource of which `amount` takes the largest share of `total`.
    pub fn find_dominant_resource(self, amount: Resources, total: Resources) -> ResourceType {
        self.find_dominant_share(amount, total).0
    }

    /// The share of `total` that `amount` takes of its dominant resource, where 1 is all of it.
    pub fn compute_share(self, amount: Resources, total: Resources) -> f64 {
        self.find_dominant_share(amount, total).1
    }

    fn find_dominant_share(self, amount: Resources, total: Resources) -> (ResourceType, f64) {
        self.resource_types
            .iter()
            .filter(|resource| resource.get_amount(total) > 0)
            .map(|resource| (*resource, resource.get_amount(amount) as f64 / resource.get_amount(total) as f64))
            .fold((ResourceType::Memory, 0.0), |largest, next| if next.1 > largest.1 { next } else { largest })
    }

    /// The largest container of at most `size` that fits in `available`.
    pub fn shrink_to_fit(self, size: Resources, available: Resources) -> Resources {
        let clamp_amount = |resource: ResourceType| match self.resource_types.contains(&resource) {
            true => resource.get_amount(size).min(resource.get_amount(available)),
            false => resource.get_amount(size),
        };
        Resources {
            memory_mb: clamp_amount(ResourceType::Memory) / self.minimum_allocation_mb * self.minimum_allocation_mb,
            vcores: clamp_amount(ResourceType::Vcores),
            gpus: clamp_amount(ResourceType::Gpus),
        }
    }
}
